"""Intermediate values that float16 cannot hold, and sums too long for one float32 total."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from tests.support.node_tests import serve_each

TARGETS = ["cpu", pytest.param("opencl", marks=pytest.mark.long)]


def save(folder, name, x, body, weights=(), is_free=False):
    kind = {"float16": "float16", "float32": "float"}[x.dtype.name]
    shape = ", ".join("?" if is_free else str(extent) for extent in x.shape)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>'
        f"g ({kind}[{shape}] x) => ({kind}[] y) {{ {body} }}"
    )
    used = [(n, w) for n, w in weights if any(n in node.input for node in model.graph.node)]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in used)
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx", {"x": x}


def in_onnx_runtime(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


HALVES = {
    "rms": "s = Mul(x, x) m = ReduceMean<axes=[-1]>(s) r = Sqrt(m) y = Div(x, r)",
    "lrn": "y = LRN<size=5>(x)",
    "sum": "s = ReduceSum(x) y = Div(x, s)",
    "squares": "s = ReduceSumSquare<axes=[1]>(x) y = Sqrt(s)",
    "length": "n = ReduceL2(x) y = Div(x, n)",
    "product": "p = MatMul(x, x) y = Log(p)",
    "factors": "f = Flatten<axis=3>(x) y = Gemm<transA=1, alpha=1e-7, beta=2e-7>(f, f, b)",
    "fused": "y = com.microsoft.FusedMatMul<alpha=1e-7>(x, x)",
    "convolution": "c = Conv(x, w) y = Sqrt(c)",
    "operand": "s = Mul(x, x) p = MatMul(s, x) y = Log(p)",
    "layers": "c = Conv(x, w) t = Transpose<perm=[0, 1, 3, 2]>(c) p = MatMul(c, t) y = Log(p)",
}


@pytest.mark.parametrize("target", TARGETS)
def test_float16_overflows_only_where_it_does_in_onnx_runtime(tmp_path, target):
    x = np.random.default_rng(0).uniform(2000, 9000, (1, 6, 8, 8)).astype(np.float16)
    weights = [("w", np.full((4, 6, 3, 3), 2, np.float16)), ("b", np.float16([6e4]))]
    cases = {name: save(tmp_path, name, x, body, weights) for name, body in HALVES.items()}
    for name, got in serve_each(cases, target=target).items():
        want = in_onnx_runtime(*cases[name])
        assert np.isfinite(want).all() and want.all(), name
        np.testing.assert_allclose(got["y"], want, rtol=2e-3, err_msg=name)


def test_the_models_own_casts_round(tmp_path):
    x = np.array([1 + 2**-12, 1e5], np.float32)
    case = save(tmp_path, "m", x, "h = Cast<to=10>(x) i = Identity(h) n = Neg(i) y = Cast<to=1>(n)")
    assert serve_each({"m": case})["m"]["y"].tolist() == [-1, -np.inf]


def standardized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def log_softmax(x, axis):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


LONG = 1 + np.random.default_rng(1).random((1 << 18, 5), np.float32)
# The shape, the graph, and the same in double precision. 100,003 is prime.
SUMS = {
    "pool": ((1, 3, 1080, 1920), "y = GlobalAveragePool(x)", lambda x: x.mean((2, 3))),
    "window": (
        (1, 2, 500, 600),
        "y = AveragePool<kernel_shape=[500, 600]>(x)",
        lambda x: x.mean((2, 3)),
    ),
    "all": ((1, 2160, 3840), "y = ReduceMean(x)", np.mean),
    "columns": ((100003, 5), "y = ReduceL1<axes=[0], keepdims=0>(x)", lambda x: x.sum(0)),
    "apart": (
        (700, 2, 900),
        "y = ReduceL2<axes=[0, 2]>(x)",
        lambda x: np.sqrt((x * x).sum((0, 2))),
    ),
    "instance": (
        (1, 2, 600, 700),
        "y = InstanceNormalization(x, one, zero)",
        lambda x: standardized(x, (2, 3)),
    ),
    "softmax": ((100003, 2), "y = Softmax<axis=0>(x)", lambda x: np.exp(log_softmax(x, 0))),
    "gram": (
        (2, 8, 100003),
        "t = Transpose<perm=[0, 2, 1]>(x) y = MatMul(x, t)",
        lambda x: x @ x.swapaxes(1, 2),
    ),
    "dense": ((3, 1 << 18), "y = MatMul(x, long)", lambda x: x @ LONG),
    "weights": ((3,), "m = ReduceMean(long) y = Mul(x, m)", lambda x: x * LONG.mean(dtype=float)),
    "logarithms": ((2, 300000), "y = LogSoftmax(x)", lambda x: log_softmax(x, 1)),
}


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_long_sums_are_as_accurate_as_onnx_runtimes(tmp_path, target, is_free):
    random = np.random.default_rng(0)
    weights = [("one", np.ones(2, np.float32)), ("zero", np.zeros(2, np.float32)), ("long", LONG)]
    cases = {
        name: save(
            tmp_path, name, 198 + 4 * random.random(shape, np.float32), body, weights, is_free
        )
        for name, (shape, body, _) in SUMS.items()
        if not (is_free and name == "window")  # over a free picture, it slides
    }
    for name, got in serve_each(cases, target=target).items():
        exact = np.ravel(SUMS[name][2](cases[name][1]["x"].astype(np.float64)))
        ours, theirs = (
            np.abs(y.ravel() - exact).max() / np.abs(exact).max()
            for y in (got["y"], in_onnx_runtime(*cases[name]))
        )
        # A norm's inputs are 100 times its results, and so is the last bit of their mean.
        rounding = 5e-7 * (100 if name == "instance" else 1)
        assert ours <= max(theirs, rounding), name
