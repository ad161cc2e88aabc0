"""Quantised models on VTA's simulator, in strict mode, through the daemon."""

import json
import re

import numpy as np
import pytest

from tests.support import vta
from tests.support.daemon import Daemon, run
from tests.support.models import DIGITS, onnxruntime_session, random_tensor, save_model
from tests.support.quantize import quantize_model
from tests.support.tflite import Model
from tests.support.tvm import assert_gives_tvms_outputs

TINY = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]


def save_resnet18(folder, size, width):
    """With random weights. `width` is the number of channels after the first layer."""
    lines, weights = [], {}

    def conv(x, inputs, outputs, kernel, stride):
        name, pads = f"c{len(lines)}", [kernel // 2] * 4
        shape = (outputs, inputs, kernel, kernel)
        weights[f"w{name}"] = random_tensor(*shape, seed=len(lines)) / (inputs**0.5 * kernel)
        weights[f"b{name}"] = random_tensor(outputs, seed=len(lines)) / 4
        lines.append(f"{name} = Conv<strides={[stride] * 2}, pads={pads}>({x}, w{name}, b{name})")
        return name

    def apply(op, *operands):
        lines.append(f"t{len(lines)} = {op}({', '.join(operands)})")
        return f"t{len(lines) - 1}"

    x = apply("Relu", conv("x", 3, width, 7, 2))
    x = apply("MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>", x)
    for stride in [1, 1, 2, 1, 2, 1, 2, 1]:
        y = apply("Relu", conv(x, width, width * stride, 3, stride))
        shortcut = x if stride == 1 else conv(x, width, width * stride, 1, stride)
        width *= stride
        x = apply("Relu", apply("Add", conv(y, width, width, 3, 1), shortcut))
    x = apply("Flatten", apply("GlobalAveragePool", x))
    weights["classes"] = random_tensor(1000, width)
    lines.append(f"y = Gemm<transB=1>({x}, classes)")
    text = f"net (float[1, 3, {size}, {size}] x) => (float[1, 1000] y) {{ {' '.join(lines)} }}"
    source = save_model(folder / "real.onnx", text, **weights)
    return quantize_model(source, folder / "resnet.onnx")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def small_resnet(tmp_path_factory):
    return save_resnet18(tmp_path_factory.mktemp("small"), 64, 24)


def serve_on_both(path, section, cache, target="vta"):
    models = {"cpu": {"path": path, "target": "cpu"}, "vta": {"path": path, "target": target}}
    return Daemon(config={"vta": section, "models": models}, cache=cache)


def assert_runs_on_vta(daemon, samples):
    for seed in range(samples):
        inputs = vta.random_inputs(daemon, "cpu", seed)
        np.testing.assert_equal(daemon.infer("vta", inputs), daemon.infer("cpu", inputs))
    status = daemon.models["vta"]
    refused = [node for node in status["fallbacks"] if node["reason"].startswith("vta:")]
    assert not refused and status["kernels"]["vta"] >= 10


@pytest.mark.parametrize("config", vta.CONFIGS)
@pytest.mark.parametrize("name", TINY)
def test_mlperf_tiny_gives_the_cpus_bytes(test_data, tmp_path, cache, name, config):
    model = Model.load(test_data / "models" / f"{name}.tflite")
    # Pooling and a softmax would hide small mistakes, so the tensors before them are outputs too.
    model.graph.outputs = [node.outputs[0] for node in model.graph.operators[-5:]]
    path = model.save(tmp_path / "net.tflite")
    with serve_on_both(path, vta.vta_section(tmp_path, config), cache) as daemon:
        assert_runs_on_vta(daemon, 4)


@pytest.mark.parametrize("config", vta.CONFIGS)
def test_a_small_resnet_gives_the_cpus_bytes(small_resnet, tmp_path, cache, config):
    with serve_on_both(small_resnet, vta.vta_section(tmp_path, config), cache) as daemon:
        assert_runs_on_vta(daemon, 2)


def test_resnet18_gives_the_cpus_bytes(tmp_path, cache):
    path = save_resnet18(tmp_path, 224, 64)
    for config in vta.CONFIGS:
        with serve_on_both(path, vta.vta_section(tmp_path, config), cache) as daemon:
            assert_runs_on_vta(daemon, 2)


def test_relay_gives_tvms_bytes(test_data, tmp_path, cache):
    case = test_data / "tvm" / "qnn_int8"
    with serve_on_both(case / "model.relay", vta.vta_section(tmp_path), cache) as daemon:
        assert_gives_tvms_outputs(daemon, "vta", case)
        assert daemon.models["vta"]["kernels"]["vta"] >= 4


def test_sums_that_become_reals_are_stored_whole(tmp_path, cache):
    text = """net (float[2, 640] x, float[1, 16, 5, 5] image)
        => (float[2, 20] y, float[1, 4, 5, 5] z) {
        xq = QuantizeLinear(x, one, zero)
        xr = DequantizeLinear(xq, one, zero)
        wr = DequantizeLinear(w, one, zero)
        y = MatMul(xr, wr)
        iq = QuantizeLinear(image, one, offset)
        ir = DequantizeLinear(iq, one, offset)
        kr = DequantizeLinear(kernel, one, zero)
        z = Conv<pads = [1, 1, 1, 1]>(ir, kr)
    }"""
    random = np.random.default_rng(0)
    w, kernel = (random.integers(-128, 128, shape, np.int8) for shape in [(640, 20), (4, 16, 3, 3)])
    x, image = (random.integers(-100, 100, shape) for shape in [(2, 640), (1, 16, 5, 5)])
    w[:, :2], x[0] = [127, -128], -128  # these sums take all four bytes
    numbers = {"one": np.float32(1), "zero": np.int8(0), "offset": np.uint8(110)}
    path = save_model(tmp_path / "net.onnx", text, w=w, kernel=kernel, **numbers)
    inputs = {"x": np.float32(x), "image": np.float32(image)}
    with serve_on_both(path, vta.vta_section(tmp_path), cache) as daemon:
        np.testing.assert_equal(daemon.infer("vta", inputs), onnxruntime_session(path)(inputs))
        assert daemon.models["vta"]["kernels"]["vta"] == 4 + 3


def convolve(x, weights, stride):
    kernel = weights.shape[-1]
    padded = np.pad(x[0].astype(np.float64), [(0, 0), *[(kernel // 2,) * 2] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (1, 2))
    sums = np.tensordot(weights, windows[:, ::stride, ::stride], ([1, 2, 3], [0, 3, 4]))
    return np.clip(sums.astype(np.int32) >> vta.BASELINE_SHIFT, 0, 127).astype(np.int8)[None]


def test_moves_fewer_bytes_than_tuned_tvm(tmp_path, cache):
    path, weights = vta.save_baseline(tmp_path)
    config = {"vta": vta.vta_section(tmp_path), "models": {"net": {"path": path, "target": "vta"}}}
    with Daemon(config=config, cache=cache) as daemon:
        inputs = vta.random_inputs(daemon, "net")
        outputs = daemon.infer("net", inputs)
        kernels = vta.profile_of(daemon, "net")
    for i, (got, layer) in enumerate(zip(outputs.values(), vta.BASELINE_LAYERS, strict=True)):
        want = convolve(inputs[f"x{i}"], weights[i], layer[4])
        np.testing.assert_array_equal(got, want, strict=True)
    _, steps, dram_bytes = vta.vta_totals(kernels, [layer[5] for layer in vta.BASELINE_LAYERS])
    assert steps == 6_623_232 and 14_607_104 <= dram_bytes <= 20_016_064


def test_the_profile_shows_the_counters(small_resnet, tmp_path, cache):
    with serve_on_both(small_resnet, vta.vta_section(tmp_path), cache) as daemon:
        table = run("tensorctl", "--socket", daemon.socket, "profile", "vta").stdout
        devices = run("tensorctl", "--socket", daemon.socket, "devices").stdout
        kernels = vta.profile_of(daemon, "vta")
        assert vta.offloaded_share(kernels, vta.profile_of(daemon, "cpu")) >= 0.95
    assert re.search(r"cycles.*utilization.*dram.bytes", table.splitlines()[0], re.IGNORECASE)
    assert "sim_1x16_i8w8a32_15_15_18_17_v2" in devices
    counters = [kernel["counters"] for kernel in kernels if "vta.conv2d" in kernel["name"]]
    assert len(counters) == 20 and all(0 < c["utilization"] < 1 < c["dram_bytes"] for c in counters)


def alu_steps(listing):
    return sum(map(int, re.findall(r"(\d+) ALU steps", listing)))


def test_the_approximate_mode_is_shorter_and_within_a_step(tmp_path, cache):
    text = "net (float[1, 16, 20, 20] x) => (float[1, 40, 18, 18] y) { y = Conv(x, w) }"
    source = save_model(tmp_path / "real.onnx", text, w=random_tensor(40, 16, 3, 3))
    path, target = quantize_model(source, tmp_path / "net.onnx"), "vta -requantize=approximate"
    with serve_on_both(path, vta.vta_section(tmp_path), cache, target) as daemon:
        inputs = vta.random_inputs(daemon, "cpu")
        got, want = (daemon.infer(model, inputs)["y"] for model in ["vta", "cpu"])
    step = np.diff(np.unique(want)).min()
    assert np.rint(np.abs(got - want) / step).max() == 1
    exact = run("tensorc", path, "--emit", "vta").stdout
    short = run("tensorc", path, "--emit", "vta", "--target", target).stdout
    assert alu_steps(short) < 0.7 * alu_steps(exact)


def test_a_bundle_carries_its_streams_and_its_config(small_resnet, tmp_path, cache):
    wide, bundle = vta.vta_section(tmp_path, "wide"), tmp_path / "net.bundle"
    target = f"vta -config={wide['config']}"
    run("tensorc", small_resnet, "--target", target, "-o", bundle, "--cache-dir", cache)
    wide["config"].unlink()
    models = {"vta": {"path": bundle}, "cpu": {"path": small_resnet}}
    with Daemon(config={"models": models}, cache=cache) as daemon:
        assert_runs_on_vta(daemon, 1)
        status = daemon.reload({"vta": vta.vta_section(tmp_path), "models": models})["models"]
    assert "is for the VTA sim_1x32" in status["vta"]["error"]
    assert "vta" not in status["cpu"]["kernels"]  # auto does not take the simulator


def test_mistakes_are_explained(tmp_path):
    with Daemon(config={"models": {"net": {"path": DIGITS, "target": "vta"}}}) as daemon:
        assert "quantize_static" in daemon.models["net"]["error"]
    config = tmp_path / "tensord.yaml"
    section = vta.vta_section(tmp_path, LOG_WGT_BUFF_SIZE=19)
    config.write_text(json.dumps({"vta": section}, default=str))
    assert "too deep" in run("tensord", "--config", config, "--check", check=False).stderr
