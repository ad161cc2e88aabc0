"""One HTTP/1.1 connection.

http.client is not used: it spends longer on a request than a small model does, and cannot send
several arrays in one call. A request is never sent twice, since it may be a step of a sequence.
"""

import contextlib
import errno
import os
import re
import select
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from socket import MSG_WAITALL
from typing import NoReturn, TypeVar

from ._endpoint import VISIBLE_ASCII, Endpoint, describe
from ._errors import Error, from_os_error, refusal

T = TypeVar("T")

_JSON_LENGTH = "Inference-Header-Content-Length"
_BLOCK_BYTES = 1 << 16
_MAX_PARTS = 1024  # in one sendmsg


@dataclass(frozen=True)
class Message:
    """A request, in parts that are sent from where they lie."""

    parts: list[memoryview]
    size: int


def message(
    endpoint: Endpoint,
    method: str,
    path: str,
    json: bytes = b"",
    binary: Sequence[memoryview] = (),
    is_inference: bool = False,
) -> Message:
    if not path.startswith("/") or not VISIBLE_ASCII.fullmatch(path):
        raise ValueError("a route must start with / and be percent-encoded")
    binary_size = sum(map(len, binary))
    head = f"{method} {endpoint.prefix}{path} HTTP/1.1\r\n{endpoint.headers}"
    head += f"Content-Length: {len(json) + binary_size}\r\n"
    head += f"{_JSON_LENGTH}: {len(json)}\r\n\r\n" if is_inference else "\r\n"
    start = memoryview(head.encode() + json)
    return Message([start, *binary], len(start) + binary_size)


@dataclass(frozen=True)
class _Head:
    status: int
    length: int | None
    json_length: int | None
    is_chunked: bool
    closes: bool


@lru_cache(maxsize=64)  # a model's replies mostly have the same head
def _parse_head(text: bytes) -> _Head:
    first, *lines = text.decode("latin-1").lower().split("\r\n")
    start = re.match(r"http/1\.([01]) (\d{3})", first)
    if not start:
        raise ValueError("it is not HTTP")
    fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    length, json_length = (
        _length(fields[name], 10) if name in fields else None
        for name in ("content-length", _JSON_LENGTH.lower())
    )
    is_chunked = fields.get("transfer-encoding") == "chunked"
    closes = start[1] == "0" or fields.get("connection") == "close"
    return _Head(int(start[2]), length, json_length, is_chunked, closes)


def _length(text: str | bytes, base: int) -> int:
    if (length := int(text, base)) < 0:
        raise ValueError("a length is negative")
    return length


class Connection:
    def __init__(self, endpoint: Endpoint, timeout: float | None) -> None:
        self._socket, self.address = endpoint.connect(timeout)
        self._owner = os.getpid()
        self._events = select.poll()
        self._events.register(self._socket, select.POLLIN)
        self._received = b""  # but not yet read
        self._body_left = 0

    def close(self) -> None:
        self._socket.close()

    def is_alive(self) -> bool:
        """False if the daemon has closed it, and in a forked process, which must not share it."""
        return (
            self._socket.fileno() >= 0 and self._owner == os.getpid() and not self._events.poll(0)
        )

    def exchange(self, request: Message, decode: Callable[[bytes, "Connection"], T]) -> T:
        """`decode` gets the reply's JSON, and takes the rest of the body with `read_into`."""
        is_in_step = False
        try:
            # A daemon that stops reading has usually said why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                self._send(request)
            head = _parse_head(self._read_until(b"\r\n\r\n"))
            text = self._begin_body(head)
            if head.status != 200:
                is_in_step = not (head.closes or self._body_left or self._received)
                raise refusal(head.status, text, describe(self.address))
            result = decode(text, self)
            if self._body_left:
                raise ValueError(f"{self._body_left} bytes belong to no output")
            is_in_step = not (head.closes or self._received)
            return result
        except OSError as error:
            where = f"no reply from tensord at {describe(self.address)}"
            raise from_os_error(error, f"{where}: {error.strerror or error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"a bad reply from {describe(self.address)}: {error}") from error
        finally:
            if not is_in_step:  # after KeyboardInterrupt too, or the next request gets this answer
                self.close()

    def read_into(self, target: memoryview) -> None:
        self._claim(len(target))
        early = self._received[: len(target)]
        self._received = self._received[len(early) :]
        target[: len(early)] = early
        done = len(early)
        while done < len(target):
            done += self._socket.recv_into(target[done:], 0, MSG_WAITALL) or _fail_as_closed()

    def _send(self, request: Message) -> None:
        sent = self._socket.sendmsg(request.parts[:_MAX_PARTS])
        if sent == request.size:
            return
        for part in request.parts:
            if sent < len(part):
                self._socket.sendall(part[sent:])
            sent = max(sent - len(part), 0)

    def _begin_body(self, head: _Head) -> bytes:
        if head.length is None:  # a proxy may send chunks, or end the body by closing
            body = self._read_chunks() if head.is_chunked else self._read_to_the_end()
            self._received = body + self._received
        self._body_left = len(body) if head.length is None else head.length
        size = self._body_left if head.json_length is None else head.json_length
        self._claim(size)
        return self._read(size)

    def _claim(self, size: int) -> None:
        if size > self._body_left:
            raise ValueError("its body is too short")
        self._body_left -= size

    def _receive(self) -> bytes:
        return self._socket.recv(_BLOCK_BYTES) or _fail_as_closed()

    def _read(self, size: int) -> bytes:
        blocks, have = [self._received], len(self._received)
        while have < size:
            blocks.append(self._receive())
            have += len(blocks[-1])
        data = b"".join(blocks)
        self._received = data[size:]
        return data[:size]

    def _read_until(self, ending: bytes) -> bytes:
        while ending not in self._received:
            if len(self._received) > _BLOCK_BYTES:
                raise ValueError("it is not HTTP")
            self._received += self._receive()
        text, _, self._received = self._received.partition(ending)
        return text

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := _length(self._read_until(b"\r\n").partition(b";")[0], 16):
            chunks.append(self._read(size + 2)[:-2])
        while self._read_until(b"\r\n"):  # trailers
            pass
        return b"".join(chunks)

    def _read_to_the_end(self) -> bytes:
        early, self._received = self._received, b""
        return early + b"".join(iter(lambda: self._socket.recv(_BLOCK_BYTES), b""))


def _fail_as_closed() -> NoReturn:
    raise OSError(errno.ECONNRESET, "the connection was closed")
