"""Small ONNX models, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from tests.support.daemon import ROOT

DIGITS = ROOT / "examples" / "digits" / "digits.json"
DIGIT_SAMPLE = DIGITS.with_name("sample.npy")


def random_tensor(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def save_model(path, text, opset=17, **weights):
    """`text` is a graph in ONNX's text format, and any functions of the domain "local"."""
    opsets = f'"": {opset}' + "".join(
        f', "{domain}": 1'
        for domain in ("local", "ai.onnx.ml", "com.microsoft")
        if f"{domain}." in text
    )
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    onnx.save(model, path)
    return path


def set_free(path, **axes):
    """Frees these axes of the inputs and outputs, as after calibrating a model at one size."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for port in [*model.graph.input, *model.graph.output]:
        for axis in axes.get(port.name, []):
            port.type.tensor_type.shape.dim[axis].dim_param = f"{port.name}_{axis}"
    onnx.save(model, path)
    return path


def save_small_network(path, seed=0, batch="1"):
    """Its input is x, of shape [batch, 8, 12, 12], and its output y."""
    text = f"""net (float[{batch}, 8, 12, 12] x) => (float[{batch}, 10] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        r = Relu(a)
        p = GlobalAveragePool(r)
        f = Flatten(p)
        y = Gemm<transB = 1>(f, d)
    }}"""
    shapes = {"w": (640, 8, 3, 3), "b": (640,), "d": (10, 640)}
    return save_model(path, text, **{n: random_tensor(*s, seed=seed) for n, s in shapes.items()})


def onnxruntime_session(path):
    """A function from named inputs to named outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def onnxruntime_outputs(path, inputs):
    return onnxruntime_session(path)(inputs)
