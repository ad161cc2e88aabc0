"""Schedules that follow from what a GPU can do: tiles, float16 and int8."""

import re
import subprocess

import numpy as np
import pytest

from tests.support.cuda import MockCuda
from tests.support.daemon import ROOT, Daemon, relative_error, run
from tests.support.gpu import oclgrind, run_kernel_tests, with_opencl_driver
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.vulkan import lavapipe


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return MockCuda(tmp_path_factory.mktemp("cuda"))


# The rounds of layers from 4 on turn the knobs at random.
@pytest.mark.parametrize(
    ("target", "rounds"),
    [
        ("cuda -arch=sm_62 -precision=half -device=mali", {"layers": range(4, 5)}),
        ("cuda", {"general": range(4, 5)}),
        long("cuda -device=llvmpipe", {"general": range(4, 5)}),
        long("cuda -arch=sm_53 -precision=half", {"layers": range(12), "general": range(4)}),
        *(
            long(f"cuda {options} -device={family}", {"layers": range(12), "general": range(4)})
            for family in ("mali", "videocore", "llvmpipe")
            for options in ("", "-arch=sm_62 -precision=half")
        ),
    ],
)
def test_layers_as_ptx(mock, target, rounds):
    run_kernel_tests(target, mock.environment(), **rounds)


@pytest.mark.parametrize(
    ("family", "rounds"), [("mali", range(1)), long("mali", range(1, 8)), long("adreno", range(6))]
)
def test_oclgrind_finds_no_race_or_bad_access(tmp_path, family, rounds):
    result = run_kernel_tests(f"opencl -device={family}", oclgrind(tmp_path), layers=rounds)
    assert not result.stderr, result.stderr[:4000]


@pytest.mark.long
@pytest.mark.parametrize("family", ["mali", "adreno"])
def test_float16_sums_and_int8_dots_on_vulkan(tmp_path, family):
    target = f"vulkan -precision=half -device={family}"
    run_kernel_tests(target, lavapipe(tmp_path), layers=range(6), general=range(1))


def save_convolution(path, side, channels=64):
    shape = f"float[1, {channels}, {side}, {side}]"
    text = f"net ({shape} x) => ({shape} y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}"
    return save_model(path, text, w=random_tensor(channels, channels, 3, 3) / 8)


def save_quantised_convolution(path):
    text = """net (uint8[1, 8, 6, 6] x) => (uint8[1, 12, 6, 6] y) {
        y = QLinearConv<pads = [1, 1, 1, 1]>(x, one, zero, w, one, w_zero, scale, zero)
    }"""
    weights = (random_tensor(12, 8, 3, 3) * 30).astype(np.int8)
    scales = {"one": np.float32(1), "scale": np.float32(512)}
    return save_model(path, text, w=weights, zero=np.uint8(120), w_zero=np.int8(0), **scales)


def emitted(model, target, stage, *options):
    return run("tensorc", model, "--target", target, "--emit", stage, *options).stdout


@pytest.mark.parametrize(
    ("model", "has_local_memory", "registers"),
    [
        ("NVIDIA Tegra Orin", True, 128),
        ("Mali-G610", False, 64),
        ("QUALCOMM Adreno(TM) 740", True, 64),
        ("V3D 7.1.7.0", False, 48),
        ("Intel(R) UHD Graphics", True, 64),
    ],
)
def test_a_tile_fits_its_family_in_any_dialect(tmp_path, model, has_local_memory, registers):
    path = save_convolution(tmp_path / "net.onnx", 28)
    source = emitted(path, f"opencl -model='{model}'", "opencl")
    assert ("barrier(" in source) == has_local_memory
    assert 8 <= int(re.search(r"float sums_\d+\[(\d+)\]", source)[1]) < registers
    listing = emitted(path, f"vulkan -model='{model}'", "spirv")
    assert ("OpControlBarrier" in listing) == has_local_memory


@pytest.mark.parametrize(
    ("target", "stage", "word", "is_used"),
    [
        ("cuda -arch=sm_61", "ptx", "dp4a", True),
        ("cuda -arch=sm_53", "ptx", "dp4a", False),
        ("vulkan -supports_integer_dot_product=1", "spirv", "OpSDot", True),
        ("vulkan", "spirv", "OpSDot", False),
    ],
)
def test_int8_is_tiled_and_takes_dots_where_there_are_some(tmp_path, target, stage, word, is_used):
    code = emitted(save_quantised_convolution(tmp_path / "net.onnx"), target, stage)
    assert (word in code) == is_used
    assert {"ptx": "bar.sync", "spirv": "OpControlBarrier"}[stage] in code


@pytest.mark.parametrize(
    ("arch", "precision", "word"),
    [(53, "half", "fma.rn.f16x2"), (53, "fp16", None), (61, "half", None), (87, "half", "wmma")],
)
def test_half_is_the_fastest_arithmetic_that_there_is(tmp_path, arch, precision, word):
    path = save_convolution(tmp_path / "net.onnx", 4, 16)
    code = emitted(path, f"cuda -arch=sm_{arch}", "ptx", "--precision", precision)
    assert word in code if word else ".f16" not in code


def test_half_and_int8_on_vulkan(tmp_path):
    real = save_convolution(tmp_path / "real.onnx", 3, 8)
    whole = save_quantised_convolution(tmp_path / "whole.onnx")
    on_gpu = {"target": "vulkan -device=mali", "fallback": False}
    models = {
        "half": on_gpu | {"path": real, "precision": "half"},
        "lacking": {"path": real, "precision": "half", "target": "vulkan -supports_float16=0"},
        "int8": on_gpu | {"path": whole},
    }
    with Daemon(config={"models": models}, env=lavapipe(tmp_path)) as daemon:
        inputs = {"x": random_tensor(1, 8, 3, 3)}
        want = onnxruntime_outputs(real, inputs)["y"]
        status = daemon.models
        assert (status["half"]["precision"], status["half"]["arithmetic"]) == ("half", "float16")
        assert 1e-4 < relative_error(daemon.infer("half", inputs)["y"], want) < 5e-3
        assert status["lacking"]["precision"] == "fp32" and "vulkan" in status["lacking"]["kernels"]
        assert relative_error(daemon.infer("lacking", inputs)["y"], want) < 1e-6
        # Few enough bits that no CPU's ONNX Runtime saturates.
        inputs = {"x": np.random.default_rng(0).integers(0, 128, (1, 8, 6, 6), np.uint8)}
        got, want = daemon.infer("int8", inputs)["y"], onnxruntime_outputs(whole, inputs)["y"]
        assert len(np.unique(want)) > 20 and np.abs(got.astype(int) - want).max() <= 1


def as_if_dev_had_a_gpu(folder):
    source, library = ROOT / "tests/support/gpu_node.c", folder / "libnode.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}


@pytest.mark.parametrize("device", ["raspberry-pi-5", "lavapipe"])
def test_auto_times_a_vulkan_gpu_and_passes_over_a_cpu(tmp_path, device):
    path = save_convolution(tmp_path / "net.onnx", 3, 8)
    environment = lavapipe(tmp_path, device) | with_opencl_driver(None, tmp_path)
    with Daemon(path, env=environment | as_if_dev_had_a_gpu(tmp_path)) as daemon:
        if device == "lavapipe":
            assert "timed_ms" not in daemon.models["net"]
            assert list(daemon.models["net"]["kernels"]) == ["cpu"]
            return
        times = daemon.models["net"]["timed_ms"]
        assert set(times) == {"vulkan", "cpu"}
        assert list(daemon.models["net"]["kernels"]) == [min(times, key=times.get)]
