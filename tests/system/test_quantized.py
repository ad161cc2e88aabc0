"""The quantised operators, against TVM and ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from tests.support.daemon import Daemon, relative_error, run
from tests.support.models import random_tensor, save_model
from tests.support.quantize import errors_per_operator, quantize_model, unfused_outputs


@pytest.mark.parametrize("level", [0, 3])
def test_relays_rounding_gives_tvms_bytes(test_data, tmp_path, level):
    case = test_data / "tvm" / "qnn_int8"
    bundle = tmp_path / "model.bundle"
    options = ["--params", case / "model.params", "--opt-level", level, "-o", bundle]
    run("tensorc", case / "graph.json", *options)
    with Daemon(bundle) as daemon:
        outputs = daemon.infer("model", {"data": np.load(case / "input_data.npy")})
    assert len(outputs) == 3
    for name, got in outputs.items():
        np.testing.assert_array_equal(got, np.load(case / f"{name}.npy"), strict=True)


def test_kernels_merge_with_relays_int32_zero_points(test_data):
    path = test_data / "tvm" / "qnn_int8" / "model.relay"
    assert "(int8 direct, int8 sliding)" in run("tensorc", path, "--emit", "schedule").stdout


BLOCKS = """net (float[2, 3, 20, 20] x) => (float[2, 10] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r = Relu(a)
    p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
    d = Conv<pads = [1, 1, 1, 1], group = 24>(p, w2, b2)
    c = Clip(d, zero, one)
    e = Conv<pads = [1, 1, 1, 1]>(c, w3)
    s = Add(e, p)
    t = Sigmoid(c)
    m = Mul(s, t)
    l = LeakyRelu<alpha = 0.2>(s)
    j = Concat<axis = 1>(m, l)
    v = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(j)
    g = GlobalAveragePool(v)
    f = Flatten(g)
    h = Gemm<transB = 1>(f, w4, b4)
    k = MatMul(h, w5)
    z = Add(k, b5)
    y = Softmax(z)
}"""
BLOCK_WEIGHTS = {
    **{"w1": (24, 3, 3, 3), "w2": (24, 1, 3, 3), "w3": (24, 24, 3, 3), "w4": (17, 48)},
    **{"w5": (17, 10), "b1": (24,), "b2": (24,), "b4": (17,), "b5": (10,)},
}


def save_blocks(folder, weakest=1e-12, **options):
    weights = {name: random_tensor(*shape) / 4 for name, shape in BLOCK_WEIGHTS.items()}
    weights["w3"] /= 4
    weights["w2"][5] *= weakest  # a dead channel, whose bias fills an int32
    limits = {"zero": np.float32(0), "one": np.float32(1.5)}
    source = save_model(folder / "real.onnx", BLOCKS, **weights, **limits)
    return quantize_model(source, folder / "net.onnx", **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activations": "QInt8", "extra_options": {"QDQKeepRemovableActivations": True}},
        {"weights": "QUInt8", "per_channel": False},
    ],
)
def test_qdq_groups_become_integer_operators_within_a_step_of_onnx(tmp_path, options):
    path = save_blocks(tmp_path, **options)
    graph = run("tensorc", path, "--emit", "graph").stdout
    assert graph.count("qnn.add(") == 2
    assert len(re.findall(r"(conv2d|dense)\(.*int32", graph)) == 5, graph

    for name, errors in errors_per_operator(path, {"x": random_tensor(2, 3, 20, 20)}).items():
        assert errors.max() <= 1 and errors.mean() < 0.02, name


def test_qlinear_operators_are_within_a_step_of_onnx_runtime(tmp_path):
    # Seven-bit weights, on which ONNX Runtime's integer products cannot saturate.
    path = save_blocks(tmp_path, weakest=1, form="QOperator", reduce_range=True)
    errors = errors_per_operator(path, {"x": random_tensor(2, 3, 20, 20)})
    used = {node.op_type for node in onnx.load(path).graph.node if node.output[0] in errors}
    kinds = "Conv MatMul Add Mul Concat AveragePool GlobalAveragePool LeakyRelu Sigmoid Softmax"
    assert used >= {"QGemm", *(f"QLinear{kind}" for kind in kinds.split())}
    for name, steps in errors.items():
        assert steps.max() <= 1, name


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1, 1)])
def test_scales_run_along_the_channels_whatever_the_shape_of_a_single_one(tmp_path, shape):
    text = """net (uint8[1, 1, 1, 3] x) => (uint8[1, 3, 1, 3] y) {
        y = QLinearConv(x, one, zero, w, scales, w_zero, y_scale, zero) }"""
    constants = {"one": np.float32(1), "zero": np.uint8(0), "w_zero": np.zeros(3, np.int8)}
    constants |= {"scales": np.float32([1, 2, 3]), "y_scale": np.full(shape, 0.5, np.float32)}
    path = save_model(tmp_path / "net.onnx", text, w=np.ones((3, 1, 1, 1), np.int8), **constants)
    with Daemon(path) as daemon:
        got = daemon.infer("net", {"x": np.uint8([[[[1, 10, 20]]]])})["y"]
    assert got[0, :, 0].tolist() == [[2, 20, 40], [4, 40, 80], [6, 60, 120]]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_layers_are_rescaled_in_floats_only_with_fused_multiply_adds(tmp_path, form):
    path = save_blocks(tmp_path, weakest=1, form=form)
    for target, fuses in [("rasp5", True), ("llvm -mtriple=x86_64-linux-gnu", False)]:
        graph = run("tensorc", path, "--target", target, "--emit", "graph").stdout
        assert (graph.count("rescale(") > graph.count("requantize(")) == fuses
        assert ("rescale(" in graph) == fuses


def test_dynamic_quantisation_matches_onnx_runtime(tmp_path):
    text = """net (float[2, 9, 50] x) => (float[2, 9, 20] y) { y = MatMul(x, w) }"""
    source = save_model(tmp_path / "real.onnx", text, w=random_tensor(50, 20))
    quantization.quantize_dynamic(
        source, tmp_path / "net.onnx", per_channel=True, reduce_range=True
    )
    inputs = {"x": random_tensor(2, 9, 50)}
    with Daemon(tmp_path / "net.onnx") as daemon:
        got = daemon.infer("net", inputs)["y"]
    assert relative_error(got, unfused_outputs(tmp_path / "net.onnx", inputs)["y"]) < 1e-6


@pytest.mark.parametrize("repeats", [1, 16])
def test_quantize_linear_rounds_halves_to_even(tmp_path, repeats):
    text = f"""net (float[{4 * repeats}] x) => (uint8[{4 * repeats}] y) {{
        y = QuantizeLinear(x, scale)
    }}"""
    with Daemon(save_model(tmp_path / "net.onnx", text, scale=np.float32(0.5))) as daemon:
        got = daemon.infer("net", {"x": np.float32([0.25, 0.75, 1.25, 1.75] * repeats)})["y"]
    assert got.tolist() == [0, 2, 2, 4] * repeats


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=haswell", "vpmaddwd"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=icelake-server", "vpdpbusd"),
        ("llvm -mtriple=aarch64-linux-gnu", "smlal"),
        ("llvm -mtriple=aarch64-linux-gnu -mattr=+dotprod", "sdot"),
    ],
)
def test_each_target_gets_its_dot_product(tmp_path, target, instruction):
    text = "net (uint8[12, 64] x) => (int32[12, 32] y) { y = MatMulInteger(x, w) }"
    path = save_model(tmp_path / "net.onnx", text, w=np.ones((64, 32), np.int8))
    assembly = run("tensorc", path, "--target", target, "--emit", "asm").stdout
    assert instruction in assembly and "vpmaddubsw" not in assembly
