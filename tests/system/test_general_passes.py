"""The graph passes do their work on graphs with free dimensions, and rightly at every size."""

import re

import numpy as np
import pytest

from tests.support.daemon import Daemon, run
from tests.support.general import GENERAL_MODELS, assert_agrees, general_bundle, pictures
from tests.support.models import random_tensor, save_model
from tests.support.quantize import quantize_model


def operators(path, *options):
    return re.findall(r" = ([\w.]+)\(", run("tensorc", path, *options, "--emit", "graph").stdout)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        (
            "segmenter",
            {"nn.conv2d": 5, "nn.batch_norm": 0, "nn.conv2d_transpose": 0, "transpose": 3},
        ),
        ("encoder", {"nn.attention": 1, "nn.layer_norm": 1, "nn.dense": 2, "nn.softmax": 0}),
        ("selector", {"nn.dense": 1}),
    ],
)
def test_the_passes_apply(tmp_path, name, counts):
    path = tmp_path / f"{name}.onnx"
    requests = GENERAL_MODELS[name](path)
    found = operators(path)
    assert {operator: found.count(operator) for operator in counts} == counts
    with Daemon(general_bundle(path)) as daemon:
        assert_agrees(daemon, path, requests)


def test_no_lane_divides_by_a_free_extent(tmp_path):
    """A group norm as PyTorch exports it merges the free axes, and parts them again."""
    text = """net (float[n, h, w, 8] x) => (float[n, 8, h, w] y) {
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        groups = Reshape(planes, grouped)
        normal = InstanceNormalization(groups, scale, bias)
        shape = Shape(planes)
        parted = Reshape(normal, shape)
        y = Mul(parted, gain)
    }"""
    shapes = {"scale": (2,), "bias": (2,), "gain": (8, 1, 1)}
    weights = {name: random_tensor(*shape) for name, shape in shapes.items()}
    path = save_model(tmp_path / "net.onnx", text, grouped=np.array([0, 2, -1]), **weights)
    loops = run("tensorc", path, "--emit", "loops").stdout
    assert "broadcast(" in loops and not re.search(r"[/%] broadcast\(\{", loops)
    with Daemon(general_bundle(path)) as daemon:
        assert_agrees(daemon, path, pictures((1, 1, 1, 8), (2, 5, 3, 8), (1, 7, 37, 8)))


def test_recurrent_gates_get_fast_math(tmp_path):
    text = """net (float[t, n, 4] x) => (float[t, 1, n, 16] y) {
        y = LSTM<hidden_size = 16>(x, w, r)
    }"""
    weights = {"w": random_tensor(1, 64, 4), "r": random_tensor(1, 64, 16) / 4}
    path = save_model(tmp_path / "net.onnx", text, **weights)
    assert "tanh(" not in run("tensorc", path, "--emit", "loops").stdout
    assert "tanh(" in run("tensorc", path, "--disable-pass", "fast-math", "--emit", "loops").stdout
    with Daemon(general_bundle(path)) as daemon:
        assert_agrees(daemon, path, pictures((1, 1, 4), (50, 3, 4)))


@pytest.fixture
def quantized(tmp_path):
    text = """net (float[n, 4, h, w] x) => (float[n, 16, h, w] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        r = Relu(a)
        c = Conv(r, v)
        y = Add(c, r)
    }"""
    shapes = {"w": (16, 4, 3, 3), "b": (16,), "v": (16, 16, 1, 1)}
    weights = {name: random_tensor(*shape) / 4 for name, shape in shapes.items()}
    source = save_model(tmp_path / "real.onnx", text, **weights)
    return quantize_model(source, tmp_path / "net.onnx", samples=pictures((2, 4, 9, 9)))


def test_quantized_layers_become_integer_ones(quantized):
    found = operators(quantized)
    assert [found.count(name) for name in ("qnn.conv2d", "qnn.add", "transpose")] == [2, 1, 2]
    with Daemon(general_bundle(quantized)) as daemon:
        assert_agrees(daemon, quantized, pictures((1, 4, 1, 1), (3, 4, 7, 10)), 0.02)


def test_vta_needs_fixed_shapes(quantized):
    result = run("tensorc", quantized, "--target", "vta", "--emit", "graph", check=False)
    assert result.returncode and 'vta needs fixed shapes, but input "x" is [' in result.stderr
    assert "vta.conv2d" in operators(quantized, "--target", "vta", "--shape", "x=1x4x8x8")


def test_vta_leaves_a_size_from_the_data_to_the_cpu(tmp_path):
    text = """net (float[6, 16] x, bool[6] kept) => (float[n, 16] y) {
        all = MatMul(x, w)
        some = Compress<axis = 0>(all, kept)
        y = MatMul(some, w)
    }"""
    source = save_model(tmp_path / "real.onnx", text, w=random_tensor(16, 16) / 4)
    requests = [{"x": random_tensor(6, 16), "kept": np.arange(6) < count} for count in (6, 1, 0)]
    path = quantize_model(source, tmp_path / "net.onnx", samples=requests[:1])
    with Daemon(config={"models": {"net": {"path": path, "target": "vta"}}}) as daemon:
        assert_agrees(daemon, path, requests, 0.02)
        status = daemon.models["net"]
    assert status["kernels"]["vta"] == 1
    assert any("the data decides a size of qnn.dense" in f["reason"] for f in status["fallbacks"])


@pytest.mark.parametrize("inside", ["quantized", "real"])
def test_vta_judges_a_model_together_with_its_bodies(tmp_path, inside):
    def save(first, second):
        text = f"""net (float[4, 16] x, bool c) => (float[4, 16] y) {{
            {first.format(x="x", y="a")}
            y = If(c) <then_branch = f () => (float[4, 16] b) {{ {second.format(x="a", y="b")} }},
                       else_branch = g () => (float[4, 16] d) {{ d = Neg(a) }}>
        }}"""
        w = random_tensor(16, 16)
        constants = {"w": w, "v": np.int8(w * 30), "s": np.float32(0.05), "z": np.int8(0)}
        return save_model(tmp_path / "net.onnx", text, **constants)

    real = "{y} = MatMul({x}, w)"
    quantized = """q = QuantizeLinear({x}, s, z)
        p = QLinearMatMul(q, s, z, v, s, z, s, z)
        {y} = DequantizeLinear(p, s, z)"""
    path = save(real, quantized) if inside == "quantized" else save(quantized, real)
    assert operators(path, "--target", "vta").count("vta.dense") == 1
    path = save(*["{y} = Neg({x})", real][:: 1 if inside == "real" else -1])
    assert "Quantise it first" in run("tensorc", path, "--target", "vta", check=False).stderr


@pytest.mark.parametrize(("rank", "length"), [(9, "n"), (10, "n"), (10, 20)])
def test_rows_of_the_highest_ranks(tmp_path, rank, length):
    port = f"float[{'2, ' * (rank - 1)}{length}]"
    path = save_model(tmp_path / "net.onnx", f"net ({port} x) => ({port} y) {{ y = Softmax(x) }}")
    with Daemon(path) as daemon:
        assert_agrees(daemon, path, pictures((*[2] * (rank - 1), 20)))
        assert daemon.metric("tensord_compile_waits_total") == 0


@pytest.mark.parametrize("channels", [19, 96])
def test_a_free_picture_is_averaged_in_blocks(tmp_path, channels):
    text = f"""net (float[n, 3, h, w] x) => (float[n, {channels}, 1, 1] y) {{
        a = Conv(x, w)
        y = GlobalAveragePool(a)
    }}"""
    path = save_model(tmp_path / "net.onnx", text, w=random_tensor(channels, 3, 1, 1))
    with Daemon(general_bundle(path)) as daemon:
        assert_agrees(daemon, path, pictures((1, 3, 1, 1), (2, 3, 16, 16), (3, 3, 23, 29)))


@pytest.mark.parametrize(
    "operator", ["Softmax(x)", "LogSoftmax(x)", "InstanceNormalization(x, s, s)"]
)
def test_free_rows_are_normalised_in_one_kernel_however_long(tmp_path, operator):
    text = f"net (float[1, 1, n] x) => (float[1, 1, n] y) {{ y = {operator} }}"
    path = save_model(tmp_path / "net.onnx", text, s=np.ones(1, np.float32))
    assert "sum" not in operators(path)
    with Daemon(general_bundle(path)) as daemon:
        for length in (1, 13, 65536, 65537, 6_000_001):
            # Equal terms round alike, so their errors add up.
            x = np.resize(np.float32([0.3, 0.1, 0.7]), (1, 1, length))
            wide = np.float64(x)
            shares = np.exp(wide) / np.exp(wide).sum()
            want = {
                "So": shares,
                "Lo": np.log(shares),
                "In": (wide - wide.mean()) / np.sqrt(wide.var() + 1e-5) + 1,
            }[operator[:2]]
            got = daemon.infer("net", {"x": x})["y"]
            np.testing.assert_allclose(got, want, atol=2e-4 * np.abs(want).max())
