"""Small models with free dimensions, and their general programs beside ONNX Runtime."""

import numpy as np

from tests.support.architectures import Builder
from tests.support.daemon import run
from tests.support.models import onnxruntime_outputs, random_tensor


def pictures(*shapes):
    return [{"x": random_tensor(*shape)} for shape in shapes]


def segmenter(path):
    """Each function writes an ONNX file and returns requests for it."""
    net = Builder()
    statistics = [net.random(8, scale=1) for _ in range(3)] + [net.constant(np.ones(8, np.float32))]
    x = net.node("Relu", net.node("BatchNormalization", net.conv("x", 3, 8, 3, 2), *statistics))
    x = net.conv(net.node("Pad", x, net.constant([0, 0, 1, 0, 0, 0, 0, 1])), 8, 8, 3, groups=8)
    x = net.node("Mul", x, net.node("Sigmoid", net.conv(net.node("GlobalAveragePool", x), 8, 8)))
    x = net.node("Concat<axis = 1>", net.conv(x, 8, 12), net.conv(x, 8, 6))
    x = net.node("MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>", x)
    up = net.random(18, 5, 4, 4, scale=0.1)
    x = net.node("ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>", x, up)
    net.save(path, "(float[n, 3, h, w] x) => (float[n, 5, a, b] y)", x)
    return pictures((1, 3, 1, 1), (2, 3, 9, 14), (0, 3, 4, 4), (1, 3, 37, 34))


def encoder(path):
    net, width = Builder(), 16

    def heads(order):
        x = net.node("Reshape", net.linear("x", width, width), net.constant([0, 0, 2, width // 2]))
        return net.node(f"Transpose<perm = {order}>", x)

    scores = net.node("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    scores = net.node("Div", scores, net.constant(np.float32(3)))
    scores = net.node("Add", scores, net.node("Unsqueeze", "mask", net.constant([1, 2])))
    x = net.node("MatMul", net.node("Softmax", scores), heads([0, 2, 1, 3]))
    x = net.node("Transpose<perm = [0, 2, 1, 3]>", x)
    x = net.node("Add", net.node("Reshape", x, net.constant([0, 0, width])), "x")
    x = net.node("Sub", x, net.node("ReduceMean<axes = [-1]>", x))
    spread = net.node("ReduceMean<axes = [-1]>", net.node("Mul", x, x))
    spread = net.node("Sqrt", net.node("Add", spread, net.constant(np.float32(1e-5))))
    x = net.linear(net.node("Div", x, spread), width, 70)
    net.save(path, f"(float[n, t, {width}] x, float[n, t] mask) => (float[n, t, 70] y)", x)
    return [
        {"x": random_tensor(n, t, width), "mask": random_tensor(n, t)}
        for n, t in [(1, 1), (3, 5), (0, 4), (2, 0), (1, 83)]
    ]


def selector(path):
    """The data decides how many rows go on, and both products have that many."""
    net = Builder()
    first = net.node("Gather<axis = 1>", "x", net.constant(np.int64(0)))
    kept = net.node("Greater", first, net.constant(np.float32(0)))
    x = net.node("Tanh", net.linear(net.node("Compress<axis = 0>", "x", kept), 12, 20))
    gram = net.node("MatMul", net.node("Transpose", x), x)
    x = net.node("Concat<axis = 0>", x, gram, net.node("ReduceSum", x, net.constant([0])))
    net.save(path, "(float[n, 12] x) => (float[m, 20] y)", x)
    fixed = [{"x": np.full((rows, 12), sign, np.float32)} for rows, sign in [(4, -1), (1, 1)]]
    return fixed + pictures((0, 12), (9, 12), (700, 12))


GENERAL_MODELS = {write.__name__: write for write in (segmenter, encoder, selector)}


def general_bundle(path, *options):
    run("tensorc", path, "--only-general", *options, "-o", path.with_suffix(".bundle"))
    return path.with_suffix(".bundle")


def assert_agrees(daemon, path, requests, tolerance=1e-4):
    for inputs in requests:
        got, want = daemon.infer(path.stem, inputs)["y"], onnxruntime_outputs(path, inputs)["y"]
        assert got.shape == want.shape
        margin = tolerance * np.abs(want).max(initial=0)
        np.testing.assert_allclose(got, want, atol=margin, err_msg=str(inputs["x"].shape))
