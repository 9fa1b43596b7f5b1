"""Turns protobuf's text format into the binary one.

protobuf's own text parser is several times slower, and it can skip unknown fields only everywhere or nowhere.
This one skips the inside of `Opaque` messages and refuses a misspelt field anywhere else.
"""

from __future__ import annotations

import codecs
import math
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from thawgraph.errors import did_you_mean
from thawgraph.limits import keep_within
from thawgraph.proto.messages import DecodeError, message_class
from thawgraph.proto.wire import DELIMITED, FIXED32, FIXED64, VARINT, Buffer, CutOffError, varint

# A word or number, a string without escapes, a comment, or any other character.
_TOKEN = re.compile(rb"""\s*([\w.+/-]+|"[^"\\\n]*"|#[^\n]*|.|\Z)""", re.DOTALL)
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL)
_UNUSUAL_ESCAPE = re.compile(rb"""\\[^0-3abfnrtv'"]""")
_CLOSERS = {b"{": b"}", b"<": b">"}
_QUOTES = (b'"', b"'")
_BOOLEANS = dict.fromkeys(b"true True t 1".split(), b"\1") | dict.fromkeys(b"false False f 0".split(), b"\0")
_ANY_TYPES = {
    b"tensorflow.AssetFileDef": "AssetFileDef",
    b"tensorflow.serving.AssetFile": "AssetFile",
    b"tensorflow.serving.Signatures": "Signatures",
}
_MAX_DEPTH = 100


def text_to_binary(message: str, text: Buffer) -> bytes:
    """Return the binary form of a TensorFlow message given as UTF-8 text, or raise `DecodeError`."""
    return _Parser(bytes(text)).message(message_class(message).DESCRIPTOR, b"", 0)


def _integer(token: bytes) -> int:
    value = int(token, 8 if token.lstrip(b"-").startswith(b"0") and token.lstrip(b"-").isdigit() else 0)
    if not -(1 << 63) <= value < 1 << 64:
        raise ValueError
    return value


def _real(token: bytes) -> float:
    return float(token if token.lower().endswith(b"inf") else token.rstrip(b"fF"))


def _float32(token: bytes) -> bytes:
    try:
        return struct.pack("<f", _real(token))
    except OverflowError:
        return struct.pack("<f", math.copysign(math.inf, _real(token)))


def _unescape_one(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, short, long, other = match.groups()
    if other:
        return b"\a\b\f\n\r\t\v\\'\"?"[b"abfnrtv\\'\"?".index(other) :][:1]
    if octal or hexadecimal:
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
    return chr(int(short or long, 16)).encode()


def _unescape(text: bytes) -> bytes:
    if _UNUSUAL_ESCAPE.search(text.replace(b"\\\\", b"")):
        return _ESCAPE.sub(_unescape_one, text)
    return codecs.escape_decode(text)[0]  # what TensorFlow writes is also Python's syntax, and weights are long


class _Field(NamedTuple):
    tag: bytes
    message: Any  # its descriptor, where the field is a message
    encode: Callable[[bytes], bytes] | None  # where it is a number, a bool or an enum


def _scalar_encoding(field: Any) -> tuple[int, Callable[[bytes], bytes] | None]:
    if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING, field.TYPE_BYTES):
        return DELIMITED, None
    if field.type == field.TYPE_FLOAT:
        return FIXED32, _float32
    if field.type == field.TYPE_DOUBLE:
        return FIXED64, lambda token: struct.pack("<d", _real(token))
    if field.type == field.TYPE_BOOL:
        return VARINT, _BOOLEANS.__getitem__
    if field.type == field.TYPE_SINT64:
        return VARINT, lambda token: varint(_integer(token) << 1 ^ _integer(token) >> 63)
    names = {value.name.encode(): varint(value.number) for value in field.enum_type.values} if field.enum_type else {}
    return VARINT, lambda token: names.get(token) or varint(_integer(token) % (1 << 64))


@cache
def _fields_of(descriptor: Any) -> dict[bytes, _Field]:
    table = {}
    for field in descriptor.fields:
        wire_type, encode = _scalar_encoding(field)
        table[field.name.encode()] = _Field(varint(field.number << 3 | wire_type), field.message_type, encode)
    return table


def _delimited(payload: bytes) -> bytes:
    return varint(len(payload)) + payload


class _Parser:
    def __init__(self, text: bytes) -> None:
        self.text = text
        self.position = 0  # just after `token`
        self.token = b""  # the next one to be taken; empty at the end
        self.take()

    def take(self) -> bytes:
        taken = self.token
        while True:
            match = _TOKEN.match(self.text, self.position)
            assert match is not None
            self.token, self.position = match[1], match.end()
            if self.token[:1] != b"#":
                break
        if self.token in _QUOTES:
            self._finish_string()
        return taken

    def accept(self, token: bytes) -> bool:
        return self.token == token and bool(self.take())

    def _finish_string(self) -> None:
        """Extend an opening quote to the whole string. A regular expression would need memory for each escape."""
        start = self.position - 1
        while (end := self.text.find(self.token, self.position)) >= 0:
            self.position, before = end + 1, end
            while self.text[before - 1] == ord("\\"):
                before -= 1
            if (end - before) % 2 == 0:
                self.token = self.text[start : self.position]
                return
        raise CutOffError("the text ends inside a string")

    def error(self, problem: str) -> DecodeError:
        if not self.token:
            return CutOffError("the text ends inside a block")
        line = self.text.count(b"\n", 0, self.position - len(self.token)) + 1
        return DecodeError(f"line {line}: {problem}")

    @property
    def shown(self) -> str:
        return self.token[:40].decode(errors="replace")

    def message(self, descriptor: Any, closer: bytes, depth: int) -> bytes:
        fields = _fields_of(descriptor)
        pieces: list[bytes] = []
        while self.token != closer:
            keep_within()
            field = fields.get(self.token)
            if field is not None:
                self.take()
                self.accept(b":")
                if self.accept(b"["):
                    while not self.accept(b"]"):
                        keep_within()
                        pieces += field.tag, self.value(field, depth)
                        self.accept(b",")
                else:
                    pieces += field.tag, self.value(field, depth)
            elif descriptor.name == "Any" and self.accept(b"["):
                pieces.append(self.expanded_any(depth))
            elif not (self.accept(b",") or self.accept(b";")):
                hint = did_you_mean(self.shown, (name.decode() for name in fields))
                raise self.error(f"a {descriptor.name} has no field {self.shown!r}.{hint}".rstrip("."))
        return b"".join(pieces)

    def value(self, field: _Field, depth: int) -> bytes:
        if field.message is not None:
            return _delimited(self.block(field.message, depth))
        try:
            if field.encode is not None:
                encoded = field.encode(self.token)
                self.take()
                return encoded
            pieces = []
            while self.token[:1] in _QUOTES:  # adjacent strings are one
                pieces.append(_unescape(self.token[1:-1]) if b"\\" in self.token else self.token[1:-1])
                self.take()
            if pieces:
                return _delimited(b"".join(pieces))
        except (ValueError, KeyError, OverflowError):
            pass
        raise self.error(f"{self.shown!r} is not a valid value here")

    def block(self, descriptor: Any, depth: int) -> bytes:
        closer = _CLOSERS.get(self.token)
        if closer is None:
            raise self.error(f"expected '{{', but found {self.shown!r}")
        if depth > _MAX_DEPTH:
            raise self.error("blocks are nested too deeply")
        self.take()
        if descriptor.name == "Opaque":
            self.skip_to_closer()
        encoded = self.message(descriptor, closer, depth + 1)
        self.take()
        return encoded

    def skip_to_closer(self) -> None:
        open_blocks = 1
        while self.token:
            keep_within()
            open_blocks += (self.token in _CLOSERS) - (self.token in (b"}", b">"))
            if not open_blocks:
                return
            self.take()

    def expanded_any(self, depth: int) -> bytes:
        """Encode the rest of `[type.googleapis.com/package.Name] { ... }`."""
        url = self.take()
        if not self.accept(b"]"):
            raise self.error("expected ']' after the name of a type")
        self.accept(b":")
        value = self.block(message_class(_ANY_TYPES.get(url.rpartition(b"/")[2], "Opaque")).DESCRIPTOR, depth)
        return b"\x0a" + _delimited(url) + b"\x12" + _delimited(value)
