"""The runtimes that tensord is measured against. Each is given the inputs' shapes in advance, and
computes and stores in float32 whatever the model does not quantise."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

Inputs = dict[str, np.ndarray]
Call = Callable[[], np.ndarray]  # runs a model, and returns its first output
Peer = Callable[[Path, Inputs, int], Call]


class CannotRunError(Exception):
    pass


def open_session(
    path: Path, threads: int, sizes: dict[str, int] | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # the quantiser leaves unused weights to warn of
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def onnxruntime_call(path: Path, inputs: Inputs, threads: int) -> Call:
    sizes = {
        dimension: size
        for port in open_session(path, 1).get_inputs()
        for dimension, size in zip(port.shape, inputs[port.name].shape, strict=True)
        if isinstance(dimension, str)
    }
    session = open_session(path, threads, sizes)
    return lambda: session.run(None, inputs)[0]


def openvino_call(path: Path, inputs: Inputs, threads: int, precision: str = "f32") -> Call:
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO may report to its makers
    import openvino

    core = openvino.Core()
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise CannotRunError("this CPU has no bfloat16")
    model = core.read_model(path)
    model.reshape({key: list(x.shape) for key, x in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def ncnn_files(path: Path, inputs: Inputs) -> tuple[Path, Path]:
    """The graph and the weights, which pnnx converts on first use."""
    graph, weights = (path.resolve().with_suffix(f".ncnn.{end}") for end in ("param", "bin"))
    if graph.exists():
        return graph, weights
    with tempfile.TemporaryDirectory() as scratch:  # for the other files that it writes
        Path(scratch, "net.onnx").symlink_to(path.resolve())
        for i, x in enumerate(inputs.values()):
            np.save(Path(scratch, f"{i}.npy"), x)
        samples = ",".join(f"{i}.npy" for i in range(len(inputs)))
        command = [Path(sys.executable).with_name("pnnx"), "net.onnx", f"input={samples}", "fp16=0"]
        subprocess.run([*command, f"ncnnbin={weights}"], cwd=scratch, capture_output=True)
        if not (written := Path(scratch, "net.ncnn.param")).exists():
            raise CannotRunError("pnnx does not convert it")
        graph.write_bytes(written.read_bytes())
    return graph, weights


def ncnn_call(path: Path, inputs: Inputs, threads: int, **options: bool) -> Call:
    """Each option is one of ncnn's, without its `use_`."""
    import ncnn

    graph, weights = ncnn_files(path, inputs)
    net = ncnn.Net()
    net.opt.num_threads = threads
    narrow = ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage")
    for option, value in (dict.fromkeys(narrow, False) | options).items():
        setattr(net.opt, f"use_{option}", value)
    if net.load_param(str(graph)) or net.load_model(str(weights)):
        raise CannotRunError("it lacks a layer of the converted model")
    # It has no batch axis, and its integers have 32 bits.
    arrays = [x[0].astype(np.int32 if x.dtype.kind == "i" else x.dtype) for x in inputs.values()]
    tensors = [ncnn.Mat(x).clone() for x in arrays]

    def call() -> np.ndarray:
        with net.create_extractor() as extractor:
            for i, tensor in enumerate(tensors):
                extractor.input(f"in{i}", tensor)
            failed, output = extractor.extract("out0")
        if failed:
            raise CannotRunError("the converted model fails")
        return np.array(output)[np.newaxis]

    return call


PEERS: dict[str, Peer] = {
    "ONNX Runtime": onnxruntime_call,
    "OpenVINO": openvino_call,
    "ncnn": ncnn_call,
}
