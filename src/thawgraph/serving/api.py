"""The routes, and the limits on what a request may take."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import logging
import re
import threading
import time
import weakref
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, ThawgraphError
from thawgraph.reading.json_values import parse_json
from thawgraph.serving.example_bodies import read_classify, read_regress
from thawgraph.serving.metrics import Metrics
from thawgraph.serving.predict_bodies import Answer, read_predict
from thawgraph.serving.refusals import Refusal, http_status
from thawgraph.serving.servable import Endpoint, Servable
from thawgraph.serving.settings import ModelConfig, Settings
from thawgraph.serving.versions import Versions

_MODEL = r"models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,19})|/labels/(?P<label>[^/:]+))?"
_PATHS = {
    "GET": re.compile(_MODEL + r"(?:/(?P<method>metadata))?", re.IGNORECASE),
    "POST": re.compile(_MODEL + r":(?P<method>predict|classify|regress)", re.IGNORECASE),
}
_READERS = {"predict": read_predict, "classify": read_classify, "regress": read_regress}
_QUICK_BYTES = 1 << 15  # less than this is converted on the event loop, where that is quicker than a handover
_LARGEST_BODIES_HELD = 16
_log = logging.getLogger("thawgraph.serving")
_T = TypeVar("_T")


def build_app(configs: Sequence[ModelConfig], settings: Settings, metrics_path: str, cors: bool) -> Starlette:
    api = _Api(configs, settings)
    routes = [
        Route("/v1/{path:path}", api.handle, methods=["GET", "POST"]),
        Route("/healthz", api.alive),
        Route("/readyz", api.ready),
        *(Route(path, api.metrics) for path in ("/metrics", metrics_path)),
    ]
    allowed: dict[str, Any] = {"allow_origins": ["*"], "allow_methods": ["GET", "POST"]}
    middleware = [Middleware(CORSMiddleware, **allowed)] if cors else []
    handlers: dict[Any, Any] = {HTTPException: _no_route}
    return Starlette(routes=routes, middleware=middleware, exception_handlers=handlers, lifespan=api.lifespan)


class _Api:
    def __init__(self, configs: Sequence[ModelConfig], settings: Settings) -> None:
        self._settings, self._metrics = settings, Metrics()
        self._models = {c.name: Versions(c, settings, self._metrics.rows.labels(c.name).observe) for c in configs}
        self._pending: Counter[str] = Counter()
        self._bytes_held = 0
        self._watcher: threading.Thread | None = None
        self._stopped = threading.Event()

    @contextlib.asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        self._watch()
        yield
        self._stopped.set()

    def _watch(self) -> None:
        """Requests see to this too, since an app that is mounted in another gets no lifespan."""
        if self._settings.poll_seconds > 0 and not (self._watcher and self._watcher.is_alive()):
            self._stopped = threading.Event()
            weakref.finalize(self, self._stopped.set)
            arguments = (list(self._models.values()), self._settings.poll_seconds, self._stopped)
            self._watcher = threading.Thread(target=_poll, args=arguments, name="thawgraph-versions", daemon=True)
            self._watcher.start()

    async def alive(self, request: Request) -> Response:
        return _json({"status": "ok"})

    async def ready(self, request: Request) -> Response:
        self._watch()
        waiting = [name for name, versions in self._models.items() if not versions.serving]
        return _error(503, f"no version of {', '.join(waiting)} is loaded") if waiting else _json({"status": "ok"})

    async def metrics(self, request: Request) -> Response:
        for name, versions in self._models.items():
            self._metrics.pending.labels(name).set(self._pending[name])
            self._metrics.version.labels(name).set(max(versions.serving, default=-1))
        return Response(generate_latest(self._metrics.registry), headers={"content-type": CONTENT_TYPE_LATEST})

    async def handle(self, request: Request) -> Response:
        self._watch()
        match = _PATHS["POST" if request.method == "POST" else "GET"].fullmatch(request.path_params["path"])
        if match is None:
            return _error(400, f"Malformed request: {request.method} /v1/{request.path_params['path']:.200}")
        name, method, start = match["name"], (match["method"] or "status").lower(), time.perf_counter()
        try:
            version = int(match["version"]) if match["version"] else None
            response = await self._respond(request, name, version, match["label"], method)
        except ClientDisconnect:
            response = _error(499, "the client left")
        except Exception as error:
            if not isinstance(error, ThawgraphError | MemoryError):
                _log.exception("%s of %r failed", method, name)
            response = _error(http_status(error), str(error) or type(error).__name__)
        known = name if name in self._models else ""
        self._metrics.requests.labels(known, method, response.status_code).inc()
        self._metrics.seconds.labels(known, method).observe(time.perf_counter() - start)
        return response

    async def _respond(
        self, request: Request, name: str, version: int | None, label: str | None, method: str
    ) -> Response:
        if (versions := self._models.get(name)) is None:
            wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            if method == "status":
                raise Refusal(404, f"Could not find any versions of model {name}")
            raise Refusal(404, f"Servable not found for request: {wanted}")
        if method == "status":
            return _json(versions.status(version, label))
        servable = versions.find(version, label)  # held to the end, so that a swap cannot take it away
        if method == "metadata":
            return _json(servable.metadata())
        if self._pending[name] >= self._settings.max_queue:
            raise Refusal(503, f"The queue of {name} is full, with {self._pending[name]} requests. Try again soon")
        self._pending[name] += 1
        try:
            return await asyncio.wait_for(self._infer(request, servable, method), self._settings.timeout)
        except asyncio.TimeoutError:
            raise Refusal(504, f"Timed out after {self._settings.timeout:g} s") from None
        finally:
            self._pending[name] -= 1

    async def _infer(self, request: Request, servable: Servable, method: str) -> Response:
        body = bytearray()
        try:
            await self._receive(request, body)
            endpoint, feeds, answer = await _aside(len(body), functools.partial(_read, body, servable, method))
            fed = {name: feeds[key] for key, name in endpoint.inputs.items()}
            results = await asyncio.wrap_future(servable.submit(list(endpoint.outputs.values()), fed))
            outputs = dict(zip(endpoint.outputs, results, strict=True))
            return await _aside(sum(result.nbytes for result in results), lambda: _json(answer(outputs)))
        finally:
            self._bytes_held -= len(body)

    async def _receive(self, request: Request, body: bytearray) -> None:
        limit = self._settings.max_body_bytes
        too_large = f"The body is larger than {limit} bytes. Send fewer rows, or raise the server's --max_body_bytes"
        if int(request.headers.get("content-length", 0)) > limit:
            raise Refusal(413, too_large)
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise Refusal(415, f"The Content-Encoding must be gzip or none, not {encoding:.40}")
        inflater = zlib.decompressobj(16 + zlib.MAX_WBITS) if encoding == "gzip" else None
        async for piece in request.stream():
            if inflater:
                try:
                    piece = inflater.decompress(piece, limit + 1 - len(body))
                except zlib.error as error:
                    raise FeedError(f"The body is not gzip data: {error}") from None
                if inflater.unused_data:
                    raise FeedError("The body goes on after the end of its gzip data")
            body += piece
            self._bytes_held += len(piece)
            if len(body) > limit:
                raise Refusal(413, too_large)
            if self._bytes_held > _LARGEST_BODIES_HELD * limit:
                raise Refusal(503, "The queue is full of large requests. Try again soon")


def _read(text: bytearray, servable: Servable, method: str) -> tuple[Endpoint, dict[str, Array], Answer]:
    if not text:
        raise FeedError("JSON Parse error: The document is empty")
    if not isinstance(body := parse_json(bytes(text)), dict):
        raise FeedError("The body is not a JSON object")
    if not isinstance(key := body.get("signature_name", ""), str):
        raise FeedError("'signature_name' key must be a string value.")
    endpoint = servable.endpoint(key)
    return endpoint, *_READERS[method](body, endpoint)


async def _aside(size: int, work: Callable[[], _T]) -> _T:
    return work() if size < _QUICK_BYTES else await asyncio.to_thread(work)


def _poll(models: Sequence[Versions], seconds: float, stopped: threading.Event) -> None:
    unreadable: dict[str, str] = {}
    while not stopped.wait(seconds):
        for versions in models:
            try:
                versions.refresh()
                unreadable.pop(versions.name, None)
            except OSError as error:
                if unreadable.get(versions.name) != str(error):
                    _log.warning("cannot look for new versions of %r: %s", versions.name, error)
                unreadable[versions.name] = str(error)


def _json(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(data), status, headers, "application/json")


def _error(status: int, message: str) -> Response:
    return _json({"error": message}, status, {"retry-after": "1"} if status == 503 else None)


async def _no_route(request: Request, error: HTTPException) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)
