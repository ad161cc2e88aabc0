"""Arrays as the Open Inference Protocol's JSON and binary tensors, and back."""

import inspect
import json
import math
import warnings
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._connection import Connection
from ._errors import Invalid
from ._shared_memory import Region, refer_to

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_LEAST_LIKELY_TIMEOUT = 1000  # in microseconds


class Options(TypedDict, total=False):
    """A request's parameters, under the protocol's names but for `timeout_seconds`."""

    sequence_id: int | str  # for a model with state
    sequence_start: bool
    sequence_end: bool
    priority: int  # 1 is the highest
    timeout_seconds: float  # that it may wait in the queue
    timeout: int  # the same, in microseconds


def encode_options(options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown option {unknown.pop()!r}")
    parameters: dict[str, Any] = dict(options)
    seconds, micros = parameters.pop("timeout_seconds", None), parameters.get("timeout")
    if seconds is not None:
        if micros is not None:
            raise TypeError("give timeout_seconds or timeout, not both")
        if not 0 < seconds < math.inf:
            raise ValueError("timeout_seconds must be above 0, and finite")
        parameters["timeout"] = math.ceil(seconds * 1e6)
    elif isinstance(micros, float) or (
        isinstance(micros, int) and 0 < micros < _LEAST_LIKELY_TIMEOUT
    ):
        _warn_caller(f"timeout={micros} is in microseconds; for seconds, use timeout_seconds")
    return parameters


def _warn_caller(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Outputs(dict[str, Array]):
    """A model's outputs by name, and the version of the model that gave them."""

    version: str


class Class(NamedTuple):
    value: float
    position: int
    label: str | None


class Prediction(NamedTuple):
    label: str
    confidence: float
    # Left, top, right and bottom in the upright picture's pixels. A classifier gives none.
    box: tuple[float, float, float, float] | None


def read_predictions(reply: dict[str, Any]) -> list[Prediction]:
    return [
        Prediction(
            p["label"],
            p["confidence"],
            (p["x_min"], p["y_min"], p["x_max"], p["y_max"]) if "x_min" in p else None,
        )
        for p in reply["predictions"]
    ]


def as_wire_array(value: ArrayLike) -> Array:
    """Contiguous and little-endian, copied only if need be."""
    array = np.asarray(value, order="C")
    return array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _check_in_place(name: str, array: Array) -> None:
    if not isinstance(array, np.ndarray) or not array.flags.c_contiguous:
        raise ValueError(f"{name!r} is used in place, so it must be a C-contiguous array")
    if array.dtype not in _DATATYPES:
        raise TypeError(f"{name!r} has the dtype {array.dtype}, which the protocol lacks")


def encode_inputs(
    inputs: Mapping[str, Array], regions: Collection[Region]
) -> tuple[list[dict[str, Any]], list[memoryview]]:
    described, binary = [], []
    for name, array in inputs.items():
        _check_in_place(name, array)
        parameters = refer_to(regions, array)
        if not parameters:
            parameters = {"binary_data_size": array.nbytes}
            binary.append(_bytes_of(array))
        datatype = _DATATYPES[array.dtype]
        described.append(
            {"name": name, "datatype": datatype, "shape": array.shape, "parameters": parameters}
        )
    return described, binary


def encode_output(name: str, into: Array | None, regions: Collection[Region]) -> dict[str, Any]:
    if into is None:
        return {"name": name}
    _check_in_place(name, into)
    if not into.flags.writeable:
        raise ValueError(f"the array for {name!r} is read-only")
    shared = refer_to(regions, into)
    return {"name": name, "parameters": {**shared, "binary_data": False} if shared else {}}


class _Output(NamedTuple):
    name: str
    datatype: str
    shape: tuple[int, ...]
    binary_size: int | None  # None if it went to shared memory


@lru_cache(maxsize=64)  # a model's replies mostly have the same JSON
def _parse_reply(text: bytes) -> tuple[str, tuple[_Output, ...]]:
    reply = json.loads(text)
    outputs = []
    for output in reply["outputs"]:
        if "data" in output:
            raise ValueError("an output is not binary")
        size = output.get("parameters", {}).get("binary_data_size")
        outputs.append(_Output(output["name"], output["datatype"], tuple(output["shape"]), size))
    return reply.get("model_version", ""), tuple(outputs)


def _place(output: _Output, into: Array | None) -> Array:
    dtype = DTYPES[output.datatype]
    if into is None:
        return np.empty(output.shape, dtype)
    if into.dtype == dtype and into.shape == output.shape:
        return into
    if into.dtype != dtype or into.size < math.prod(output.shape):
        raise Invalid(
            f"the output {output.name!r} is {dtype}{list(output.shape)}, which does not fit "
            f"the {into.dtype}{list(into.shape)} that was given for it"
        )
    return into.reshape(-1)[: math.prod(output.shape)].reshape(output.shape)


def decode_outputs(into: Mapping[str, Array | None], text: bytes, body: Connection) -> Outputs:
    result = Outputs()
    result.version, outputs = _parse_reply(text)
    for output in outputs:
        array = result[output.name] = _place(output, into.get(output.name))
        if output.binary_size == array.nbytes:
            body.read_into(_bytes_of(array))
        elif output.binary_size is not None or into.get(output.name) is None:
            raise ValueError(f"the size of {output.name!r} does not agree with its shape")
    return result


def decode_classes(text: bytes, body: Connection) -> list[list[Class]]:
    (output,) = json.loads(text)["outputs"]
    classes = []
    for element in output["data"]:
        value, position, *label = element.split(":", 2)
        classes.append(Class(float(value), int(position), label[0] if label else None))
    rows, count = ([1, *output["shape"]])[-2:]
    return [classes[row * count : (row + 1) * count] for row in range(rows)]
