"""Run compiled clusters on ONNX Runtime. The only module that imports it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter
from thawgraph.errors import UnsupportedError
from thawgraph.formats.files import release_mapped_pages
from thawgraph.ir.kernels import blame
from thawgraph.lowering.lower import lower
from thawgraph.lowering.serialize import serialize
from thawgraph.runtime import cost, subnormals
from thawgraph.runtime.options import Options, usable_cores
from thawgraph.runtime.partition import Stage
from thawgraph.runtime.plan_cache import MODEL, WEIGHTS, Slot
from thawgraph.runtime.planning import planner
from thawgraph.runtime.watchdog import Stopped, run_watched
from thawgraph.shapes import Shape

_SECONDS_WORTH_WATCHING = 0.02  # of estimated work; a shorter run is over before anything would stop it
_NO_LIMIT = 1 << 62
_FATAL_ONLY = 4  # the engine's log level; its errors reach us as exceptions
_clusters: weakref.WeakSet[Cluster] = weakref.WeakSet()


class CompileError(Exception):
    """The engine refused a model that we emitted."""


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def providers(device: str) -> list[Any]:
    if device == "cpu":
        return ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" not in import_onnxruntime().get_available_providers():
        raise UnsupportedError(
            "device='cuda' needs ONNX Runtime's CUDA provider, and the installed ONNX Runtime has none. "
            "Replace the package onnxruntime with onnxruntime-gpu, or use device='cpu'"
        )
    return [("CUDAExecutionProvider", {"use_tf32": 0}), "CPUExecutionProvider"]  # TF32 would change the answers


@functools.cache
def channel_block() -> int:
    """Ask the engine how many channels its blocked layout interleaves on this processor; 1 where it has none."""
    e = Emitter()
    e.finish([e.ReorderInput(e.add_input(dtypes.float32, Shape((1, 64, 1, 2))))])
    settings = import_onnxruntime().SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = _FATAL_ONLY, 1
    try:
        session = import_onnxruntime().InferenceSession(serialize(e.graph, {})[0], settings, providers("cpu"))
        (blocked,) = session.run(None, {e.graph.inputs[0].name: np.arange(128, dtype=np.float32).reshape(1, 64, 1, 2)})
    except Exception:
        return 1
    return blocked.ravel().tolist().index(1)  # the first channel's second pixel comes after one block


def open_file(path: os.PathLike[str], threads: int | None) -> Any:
    """Return a session on an ONNX file, with the settings that its users will have."""
    settings = import_onnxruntime().SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = _FATAL_ONLY, threads or usable_cores()
    try:
        return import_onnxruntime().InferenceSession(os.fspath(path), settings, providers("cpu"), enable_fallback=0)
    except Exception as error:
        raise CompileError(" ".join(str(error).split())) from error


class Cluster:
    """A compiled stage. It is pure, so where the engine fails it runs again on the kernels, which say why."""

    def __init__(
        self,
        stage: Stage,
        options: Options,
        fallback: Callable[[Sequence[Any]], list[Any]],
        is_parallel: bool,
        runs_alone: bool,
        slot: Slot | None = None,
    ) -> None:
        self._stage, self._options, self._fallback = stage, options, fallback
        self._threads = (options.threads or usable_cores()) if is_parallel else 1
        self._runs_alone, self._slot = runs_alone, slot
        self._run_options = import_onnxruntime().RunOptions()  # else the engine makes them anew on every call
        self._new_run_options = import_onnxruntime().RunOptions
        self.reruns = 0
        nodes = list(cost.nested(stage.nodes))
        self._loop = next((node for node in nodes if node.op in ("While", "_Scan")), None)
        is_static = all(value.shape.is_static for node in nodes for value in node.outputs)
        self._is_watched = not is_static or cost.most_seconds(stage.nodes) > _SECONDS_WORTH_WATCHING
        budget = limits.current()
        # The planner has checked every size that it knows. The engine's arena refuses the others.
        self._arena_bytes = min(budget.memory_bytes, _NO_LIMIT if is_static else budget.tensor_bytes)
        self._flushes = subnormals.are_worth_flushing(nodes)
        self._compile()
        _clusters.add(self)

    def run(self, *values: Any) -> list[Any]:
        names = self._input_names
        try:
            feeds = {names[0]: values[0]} if len(names) == 1 else dict(zip(names, values, strict=True))
            if self._is_watched:
                return run_watched(self._run, (self._output_names, feeds), self._new_run_options())
            return self._run(self._output_names, feeds, self._run_options)
        except Stopped as stop:
            culprit = self._loop or self._stage.nodes[-1]
            raise blame(stop.__cause__ or stop, culprit.name, culprit.origin) from None
        except Exception:
            self.reruns += 1
            with np.errstate(all="ignore"):
                return [np.array(result) for result in self._fallback(values)]

    def _compile(self) -> None:
        session = self._load_cached() or self._build()
        if self._options.device == "cuda" and "CUDAExecutionProvider" not in session.get_providers():
            raise UnsupportedError("ONNX Runtime's CUDA provider did not start; check the driver, CUDA and cuDNN")
        self._input_names = [value.name for value in session.get_inputs()]
        self._output_names = [value.name for value in session.get_outputs()]
        self._session = session
        self._run = session._sess.run  # `session.run` adds only checks that the plan has already made
        if self._flushes:
            self._run = subnormals.flushed()(self._run)

    def _load_cached(self) -> Any:
        if self._slot is None or not self._slot.is_filled:
            return None
        settings = self._settings()
        settings.graph_optimization_level = import_onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
        with contextlib.suppress(CompileError):  # another process may just have evicted it
            return self._open(os.fspath(self._slot.folder / MODEL), settings)
        return None

    def _build(self) -> Any:
        version = tuple(map(int, import_onnxruntime().__version__.split(".")[:2]))
        stage, block = self._stage, channel_block if self._options.device == "cpu" else lambda: 1
        try:
            emitter = lower(stage.nodes, stage.inputs, stage.outputs, engine_version=version, channel_block=block)
        except Decline as reason:
            raise CompileError(str(reason)) from None
        model, weights = serialize(emitter.graph, emitter.initializers)
        # The engine reads these arrays in place, so they live as long as the session.
        self._weights = {name: np.require(array, requirements="C") for name, array in weights.items()}
        if self._slot is not None and not self._slot.is_filled:
            with contextlib.suppress(OSError, CompileError), self._slot.filling() as folder:  # the disk may be full
                settings = self._settings()
                settings.optimized_model_filepath = os.fspath(folder / MODEL)
                settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", WEIGHTS)
                return self._open(model, settings, self._weights)
        return self._open(model, self._settings(), self._weights)

    def _settings(self) -> Any:
        settings = import_onnxruntime().SessionOptions()
        settings.log_severity_level = _FATAL_ONLY
        settings.intra_op_num_threads = self._threads
        if self._flushes:  # on the engine's own threads
            settings.add_session_config_entry("session.set_denormal_as_zero", "1")
        if not self._runs_alone:  # idle threads that spin would take the cores from whatever runs next
            settings.add_session_config_entry("session.force_spinning_stop", "1")
        return settings

    def _open(self, model: bytes | str, settings: Any, weights: Mapping[str, Array] | None = None) -> Any:
        ort = import_onnxruntime()
        if weights and hasattr(settings, "add_external_initializers_from_files_in_memory"):
            settings.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
            buffers = [array.reshape(-1).view(np.uint8) for array in weights.values()]
            settings.add_external_initializers_from_files_in_memory(list(weights), buffers, list(map(len, buffers)))
        elif weights:  # ONNX Runtime 1.23, the last for Python 3.10, and older ones can only copy them
            values = [ort.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
            settings.add_external_initializers(list(weights), values)
        release_mapped_pages()
        chosen = providers(self._options.device)
        # A process's first session also sets the switch of the thread that opens it, and would leave it so.
        restoring = subnormals.flushed() if self._flushes else contextlib.nullcontext()
        try:
            with restoring, _own_arena(settings, self._arena_bytes if self._is_watched else None):
                return ort.InferenceSession(model, settings, chosen, enable_fallback=0)
        except Exception as error:
            raise CompileError(" ".join(str(error).split())) from error

    def _recompile_on_next_call(self) -> None:
        """A forked child has none of the engine's threads. The old session would hang, even in its destructor."""
        if self._threads == 1:
            return
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))

        def run(*arguments: Any) -> list[Any]:
            self._compile()
            return self._run(*arguments)

        self._run = run


@contextlib.contextmanager
def _own_arena(settings: Any, max_bytes: int | None) -> Iterator[None]:
    """Bound the memory of the session that is made within.

    Only a shared arena can be given a bound, but a session keeps the one that was registered when it was made.
    """
    if max_bytes is None:
        yield
        return
    ort = import_onnxruntime()
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    settings.add_session_config_entry("session.use_env_allocators", "1")
    settings.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    with planner():
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg(max_bytes, -1, -1, -1))
        try:
            yield
        finally:  # an empty one takes its place, so that this one is freed with its session
            ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, -1, -1, -1))


def _after_fork() -> None:
    for cluster in list(_clusters):
        cluster._recompile_on_next_call()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
