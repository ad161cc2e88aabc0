"""`precision: half` on the CPU, against ONNX Runtime in float32."""

import json

import numpy as np
import pytest

from tests.support.architectures import Builder
from tests.support.daemon import Daemon, relative_error, run
from tests.support.models import onnxruntime_outputs, random_tensor
from tests.support.whole_layers import write_whole_layers

X86 = "llvm -mtriple=x86_64-linux-gnu -mcpu="


def serving(path, **settings):
    return Daemon(config={"models": {"net": {"path": str(path), "precision": "half", **settings}}})


def write_blocks(path):
    """A residual sum, a pool, a concatenation, a depthwise layer and a norm among the layers."""
    net = Builder()
    pool = "MaxPool<kernel_shape = [3, 3], strides = [2, 2]>"
    x = net.node(pool, net.node("Relu", net.conv("x", 3, 48, size=5)))
    x = net.node("Add", x, net.conv(net.node("Relu", net.conv(x, 48, 32, size=3)), 32, 48))
    x = net.node("Concat<axis = 1>", net.conv(x, 48, 16), net.conv(x, 48, 24, size=3))
    x = net.conv(net.node("Relu", net.conv(x, 40, 96)), 96, 96, size=3, groups=96)
    x = net.node("Transpose<perm = [0, 2, 3, 1]>", net.conv(x, 96, 64))
    x = net.node("LayerNormalization", x, net.random(64, scale=1))
    net.save(path, "(float[1, 3, 25, 27] x) => (float[1, 12, 13, 10] y)", net.linear(x, 64, 10))
    return {"x": random_tensor(1, 3, 25, 27)}


@pytest.mark.parametrize("free", [False, True])
def test_whole_numbers_come_out_exactly(tmp_path, free):
    inputs = write_whole_layers(tmp_path / "net.onnx", free)
    want = onnxruntime_outputs(tmp_path / "net.onnx", inputs)
    with serving(tmp_path / "net.onnx") as daemon:
        got = daemon.infer("net", inputs)
    for name, y in want.items():
        np.testing.assert_allclose(got[name], y, atol=1e-3, err_msg=name)


def test_the_error_is_that_of_the_precision_in_the_status(tmp_path):
    inputs = write_blocks(tmp_path / "net.onnx")
    want = onnxruntime_outputs(tmp_path / "net.onnx", inputs)["y"]
    with serving(tmp_path / "net.onnx") as daemon:
        error = relative_error(daemon.infer("net", inputs)["y"], want)
        status = daemon.models["net"]
    assert (status["precision"], status["arithmetic"]) in [
        ("fp32", "float32"),
        ("half", "bfloat16"),
        ("half", "float16"),
    ]
    assert 1e-4 < error < 0.02 if status["precision"] == "half" else error < 1e-5


@pytest.mark.parametrize("settings", [{"target": "llvm"}, {"precision": "fp16"}])
def test_float32_stays_where_16_bits_do_not_pay_or_are_not_meant(tmp_path, settings):
    inputs = write_blocks(tmp_path / "net.onnx")
    want = onnxruntime_outputs(tmp_path / "net.onnx", inputs)["y"]
    with serving(tmp_path / "net.onnx", **settings) as daemon:
        assert relative_error(daemon.infer("net", inputs)["y"], want) < 1e-5
        assert daemon.models["net"]["precision"] == "fp32"


@pytest.mark.parametrize(
    ("processor", "pays"), [("znver4", True), ("sapphirerapids", False), ("znver3", False)]
)
def test_the_family_decides_and_not_the_feature(tmp_path, processor, pays):
    write_whole_layers(tmp_path / "net.onnx")
    options = ["--target", X86 + processor, "--precision", "half", "--emit"]
    graph = run("tensorc", tmp_path / "net.onnx", *options, "graph").stdout
    assert ("bfloat16" in graph) == pays
    if pays:
        assert "vdpbf16ps" in run("tensorc", tmp_path / "net.onnx", *options, "asm").stdout


def test_32_bit_arm_keeps_float32_on_a_core_that_has_bfloat16(tmp_path):
    write_blocks(tmp_path / "net.onnx")
    target = "llvm -mtriple=armv8a-linux-gnueabihf -mattr=+neon,+bf16 -mtune=cortex-a510"
    options = ["--target", target, "--precision", "half", "--emit", "graph"]
    assert "float16" not in run("tensorc", tmp_path / "net.onnx", *options).stdout


def test_a_bundle_has_the_precision_in_its_status_at_any_level(tmp_path):
    inputs = write_blocks(tmp_path / "net.onnx")
    want = onnxruntime_outputs(tmp_path / "net.onnx", inputs)["y"]
    bundle = tmp_path / "net.bundle"
    run("tensorc", tmp_path / "net.onnx", "--precision", "half", "--opt-level", 0, "-o", bundle)
    with Daemon(bundle) as daemon:
        error = relative_error(daemon.infer("net", inputs)["y"], want)
        assert 1e-4 < error < 0.02 if daemon.models["net"]["precision"] == "half" else error < 1e-5


def test_rounding_needs_no_kernel_of_its_own(tmp_path):
    write_blocks(tmp_path / "net.onnx")
    command = ["tensorc", tmp_path / "net.onnx", "--target", X86 + "znver4", "--emit", "plan"]
    counts = [
        len([node for node in json.loads(plan)["nodes"] if node["op"] != "null"])
        for plan in (run(*command, "--precision", each).stdout for each in ("fp32", "half"))
    ]
    assert counts[0] == counts[1]


def test_an_unknown_precision_is_named(tmp_path):
    write_blocks(tmp_path / "net.onnx")
    result = run("tensorc", tmp_path / "net.onnx", "--precision", "bf16", check=False)
    assert '--precision: "bf16" is not fp32, fp16 or half' in result.stderr
