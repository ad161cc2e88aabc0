"""The client, and its requests."""

import contextlib
import json
import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _endpoint, _protocol
from ._connection import Connection, Message, message
from ._errors import Error
from ._protocol import Array, Class, Options, Outputs, Prediction
from ._shared_memory import Region

if TYPE_CHECKING:
    from typing import Self, Unpack

T = TypeVar("T")
# Names; or names and the arrays that those outputs are to be written into, None for a new one.
Wanted = Iterable[str] | Mapping[str, Array | None]


@dataclass(frozen=True)
class Port:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # -1 for a free dimension


@dataclass(frozen=True)
class Model:
    inputs: dict[str, Port]
    outputs: dict[str, Port]


@dataclass(frozen=True)
class Request:
    """From `Client.prepare`. Each call runs the model on what the input arrays then hold."""

    _client: "Client"
    _message: Message
    _decode: Callable[[bytes, Connection], Outputs]

    def __call__(self) -> Outputs:
        return self._client._exchange(self._message, self._decode)


class Client:
    """One connection to a daemon, made when first needed and again after the daemon has restarted.

    With neither `socket` nor `url`, it uses $TENSORD_SOCKET or $TENSORD_URL; failing that, this
    user's daemon, and then the system's. `token` is sent over TCP, and defaults to $TENSORD_TOKEN.
    `timeout` is the longest silence to wait through, in seconds. Threads that share a client take
    turns.
    """

    def __init__(
        self,
        *,
        socket: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        timeout: float | None = None,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError("the timeout must be above 0, or None")
        self._endpoint = _endpoint.choose(None if socket is None else os.fspath(socket), url, token)
        self._timeout = timeout
        self._connection: Connection | None = None
        self._regions: list[Region] = []
        self._lock = threading.RLock()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Shared arrays keep their contents, but are no longer shared."""
        with self._lock:
            while self._regions:
                with contextlib.suppress(Error):
                    self._drop(self._regions[-1])
            if self._connection:
                self._connection.close()

    def infer(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike],
        outputs: Wanted = (),
        *,
        version: str | None = None,
        **options: "Unpack[Options]",
    ) -> Outputs:
        """Runs a model. Inputs must have the model's dtypes. No `outputs` means all of them."""
        arrays = {name: _protocol.as_wire_array(value) for name, value in inputs.items()}
        return self.prepare(model, arrays, outputs, version=version, **options)()

    def prepare(
        self,
        model: str,
        inputs: Mapping[str, Array],
        outputs: Wanted = (),
        *,
        version: str | None = None,
        **options: "Unpack[Options]",
    ) -> Request:
        """Like `infer`, but encodes the request once, to be run many times on the same arrays."""
        names = [outputs] if isinstance(outputs, str) else outputs
        into: dict[str, Array | None]
        into = dict(outputs) if isinstance(outputs, Mapping) else dict.fromkeys(names)
        wanted = [_protocol.encode_output(name, to, self._regions) for name, to in into.items()]
        request = self._inference(f"{_route(model, version)}/infer", inputs, wanted, options)
        return Request(self, request, partial(_protocol.decode_outputs, into))

    def classify(
        self,
        model: str,
        inputs: Mapping[str, ArrayLike],
        top: int = 5,
        output: str | None = None,
        *,
        version: str | None = None,
        **options: "Unpack[Options]",
    ) -> list[list[Class]]:
        """For each item of the batch, the largest elements of `output` (by default the first)."""
        if top < 1:
            raise ValueError("top must be at least 1")
        name = next(iter(self.describe(model).outputs)) if output is None else output
        wanted = {"name": name, "parameters": {"classification": top, "binary_data": False}}
        arrays = {name: _protocol.as_wire_array(value) for name, value in inputs.items()}
        request = self._inference(f"{_route(model, version)}/infer", arrays, [wanted], options)
        return self._exchange(request, _protocol.decode_classes)

    def predict(
        self,
        model: str,
        picture: bytes | str | os.PathLike[str],
        *,
        min_confidence: float | None = None,
        version: str | None = None,
    ) -> list[Prediction]:
        """What a model with a task finds in a JPEG or PNG, or in the file at a path; best first."""
        file = Path(picture).read_bytes() if isinstance(picture, str | os.PathLike) else picture
        query = "" if min_confidence is None else f"?min_confidence={float(min_confidence)}"
        path = f"{_route(model, version)}/predict{query}"
        request = message(self._endpoint, "POST", path, binary=[memoryview(file).cast("B")])
        return _protocol.read_predictions(self._exchange(request, _decode_json))

    def describe(self, model: str) -> Model:
        metadata = self.get(_route(model))
        inputs, outputs = (
            {p["name"]: Port(_protocol.DTYPES[p["datatype"]], tuple(p["shape"])) for p in ports}
            for ports in (metadata["inputs"], metadata["outputs"])
        )
        return Model(inputs, outputs)

    def shared_array(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> Array:
        """Zeros in memory that the daemon shares; it needs `listen.shared_memory`.

        As an input, or as the place for an output, the array or a contiguous part of it does not
        pass through the socket.
        """
        dims = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if min(dims, default=0) < 0:
            raise ValueError(f"the shape {dims} has a free dimension")
        size = math.prod(dims) * np.dtype(dtype).itemsize
        if not size:
            return np.zeros(dims, dtype)
        with self._lock:
            connection = self._connected()
            region = Region(size, connection.address)
            array = region.memory.view(dtype).reshape(dims)
            try:
                connection.exchange(self._about(region, "register"), _decode_text)
            except BaseException:
                region.unlink()
                raise
            self._regions.append(region)
        return array

    def unshare(self, array: Array) -> None:
        """Ends the sharing of an array from `shared_array`, without waiting for `close`."""
        with self._lock:
            for region in [r for r in self._regions if r.offset_of(array) is not None]:
                self._drop(region)

    def status(self) -> dict[str, Any]:
        return dict(self.get("/status"))

    def reload(self) -> dict[str, Any]:
        """Rereads the config, and gives the status once its models have loaded or failed."""
        return dict(self.post("/reload"))

    def profile(self, model: str, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, Any]:
        """Each kernel's time. With no inputs, in the shapes that the model last ran with."""
        path = f"{_route(model)}/profile"
        if inputs is None:
            return dict(self.post(path))
        arrays = {name: _protocol.as_wire_array(value) for name, value in inputs.items()}
        return dict(self._exchange(self._inference(path, arrays, [], {}), _decode_json))

    def push(self, model: str, bundle: bytes) -> dict[str, Any]:
        """Adds or replaces a model, and returns once it serves; it needs `listen.allow_push`."""
        request = message(self._endpoint, "POST", _push_route(model), binary=[memoryview(bundle)])
        return dict(self._exchange(request, _decode_json))

    def unpush(self, model: str) -> None:
        self._exchange(message(self._endpoint, "DELETE", _push_route(model)), _decode_text)

    def rollback(self, model: str) -> dict[str, Any]:
        """Returns the model's status once the version before serves."""
        return dict(self.post(f"/v2/repository/models/{quote(model, safe='')}/rollback"))

    def get(self, path: str) -> Any:
        """Any route's JSON, or None if the reply is empty."""
        return self._exchange(message(self._endpoint, "GET", path), _decode_json)

    def post(self, path: str, body: object = None) -> Any:
        text = b"" if body is None else json.dumps(body).encode()
        return self._exchange(message(self._endpoint, "POST", path, text), _decode_json)

    def _inference(
        self, path: str, inputs: Mapping[str, Array], wanted: list[dict[str, Any]], options: Options
    ) -> Message:
        parameters = _protocol.encode_options(options)
        described, binary = _protocol.encode_inputs(inputs, self._regions)
        body = {"inputs": described, "parameters": {**parameters, "binary_data_output": True}}
        text = json.dumps({**body, "outputs": wanted} if wanted else body).encode()
        return message(self._endpoint, "POST", path, text, binary, is_inference=True)

    def _exchange(self, request: Message, decode: Callable[[bytes, Connection], T]) -> T:
        with self._lock:
            return self._connected().exchange(request, decode)

    def _connected(self) -> Connection:
        if self._connection and self._connection.is_alive():
            return self._connection
        if self._connection:
            self._connection.close()
        self._connection = Connection(self._endpoint, self._timeout)
        try:
            for region in self._regions:  # this may be a new daemon, which knows none of them
                if region.owner == os.getpid():
                    for action in ("unregister", "register"):
                        self._connection.exchange(self._about(region, action), _decode_text)
        except BaseException:
            self._connection.close()
            raise
        return self._connection

    def _about(self, region: Region, action: str) -> Message:
        body = {"key": f"/{region.name}", "byte_size": region.memory.size}
        path = f"/v2/systemsharedmemory/region/{region.name}/{action}"
        text = json.dumps(body).encode() if action == "register" else b""
        return message(self._endpoint, "POST", path, text)

    def _drop(self, region: Region) -> None:
        self._regions.remove(region)
        region.unlink()
        if region.owner == os.getpid():
            self._exchange(self._about(region, "unregister"), _decode_text)


def _route(model: str, version: str | None = None) -> str:
    route = f"/v2/models/{quote(model, safe='')}"
    return f"{route}/versions/{quote(version, safe='')}" if version else route


def _push_route(model: str) -> str:
    return f"/v2/repository/models/{quote(model, safe='')}/push"


def _decode_text(text: bytes, body: Connection) -> bytes:
    return text


def _decode_json(text: bytes, body: Connection) -> Any:
    return json.loads(text) if text else None
