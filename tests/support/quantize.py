"""Quantises ONNX models with ONNX Runtime's own tool, and runs them without its fused kernels."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from tests.support.daemon import Daemon


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.left = list(samples)

    def get_next(self):
        return self.left.pop() if self.left else None


def random_samples(path, count=4):
    ports = onnxruntime.InferenceSession(str(path)).get_inputs()
    random = np.random.default_rng(1)
    return [
        {port.name: random.standard_normal(port.shape, np.float32) for port in ports}
        for _ in range(count)
    ]


def quantize_model(
    source, path, activations="QUInt8", weights="QInt8", form="QDQ", samples=None, **options
):
    """By default in the form that ONNX Runtime runs fastest."""
    logging.disable(logging.WARNING)  # its advice to pre-process the model
    quantization.quantize_static(
        source,
        path,
        Samples(samples or random_samples(source)),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        **{"per_channel": True, **options},
    )
    logging.disable(logging.NOTSET)
    return path


def optimize_model(source, path, without=("NchwcTransformer",)):
    """Saves what ONNX Runtime's optimiser makes of it, by default short of this CPU's layouts."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(str(source), options, disabled_optimizers=without)
    return path


def unfused_session(path):
    """ONNX Runtime's fused kernels saturate on AVX2, so only this is the model's true answer."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def unfused_outputs(path, inputs):
    session = unfused_session(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def errors_per_operator(path, inputs):
    """For each quantised activation, the steps by which it differs from what ONNX Runtime makes of
    our own activations before it. Unlike the error at the end, these cannot grow."""
    model = onnx.load(path)
    makers = ("QuantizeLinear", "QLinear", "QGemm")
    names = [node.output[0] for node in model.graph.node if node.op_type.startswith(makers)]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        exposed = Path(folder, "exposed.onnx")
        onnx.save(model, exposed)
        kinds = unfused_outputs(exposed, inputs)
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(kinds[name].dtype), kinds[name].shape
            )
            for name in names
        ]
        del model.graph.output[:]
        model.graph.output.extend(ports)
        onnx.save(model, exposed)
        with Daemon(exposed) as daemon:
            got = daemon.infer("exposed", inputs)

        given = {name: f"{name} given" for name in names}
        for port in ports:
            port.name = given[port.name]
        model.graph.input.extend(ports)
        for node in model.graph.node:
            node.input[:] = [given.get(name, name) for name in node.input]
        onnx.save(model, exposed)
        want = unfused_outputs(exposed, inputs | {given[name]: got[name] for name in names})
    return {name: np.abs(np.int32(got[name]) - want[name]) for name in names}
