"""The SPIR-V generator on lavapipe, also under other GPUs' limits and always validated."""

import numpy as np
import pytest

from tests.support.architectures import ARCHITECTURES, SHORTENED
from tests.support.daemon import Daemon, RequestError, run
from tests.support.general import GENERAL_MODELS, assert_agrees, general_bundle
from tests.support.gpu import error_beside_cpu, run_kernel_tests
from tests.support.models import random_tensor, save_model
from tests.support.vulkan import DEVICES, assemble_and_validate, calls, lavapipe, modules_of

PRESETS = ["vulkan", "vulkan/raspberry-pi-5", "vulkan/mali", "vulkan/adreno"]
EVERY_FEATURE = (
    "vulkan -precision=half -supports_float16=1 -supports_float64=1 -supports_8bit_buffer=1 "
    "-supports_16bit_buffer=1 -supports_integer_dot_product=1 -supports_float_controls=1"
)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


# A round of `operations` is one of 12 types, with 1, 2, 4 and then 8 lanes.
@pytest.mark.parametrize(
    ("device", "target", "rounds"),
    [
        ("lavapipe", "vulkan", {"operations": range(12), "dots": range(8)}),
        ("lavapipe", "vulkan -precision=half", {"operations": range(21, 22)}),
        ("least", "vulkan", {"operations": range(5), "dots": range(4, 6), "schedules": range(1)}),
        ("adreno", "vulkan", {"layers": range(1)}),
        *(
            long(device, "vulkan", rounds)
            for i, device in enumerate(DEVICES)
            for rounds in (
                {"operations": range(48), "dots": range(8)},
                {"schedules": range(1 + 16 * i, 17 + 16 * i)},
                {"layers": range(6), "general": range(4)},
            )
        ),
        long("lavapipe", "vulkan -precision=half", {"operations": range(48), "layers": range(6)}),
    ],
)
def test_kernels_match_the_evaluator(tmp_path, device, target, rounds):
    run_kernel_tests(target, lavapipe(tmp_path, device), **rounds)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("minilm", "raspberry-pi-5"),
        ("short_mobilenet", "adreno"),
        *(
            long(name, device)
            for name in ARCHITECTURES
            for device in DEVICES
            if device != "least" and (name, device) != ("minilm", "raspberry-pi-5")
        ),
    ],
)
def test_networks(tmp_path, name, device):
    path = tmp_path / f"{name}.onnx"
    network = path, (ARCHITECTURES | SHORTENED)[name](path)
    assert error_beside_cpu(network, lavapipe(tmp_path, device), target="vulkan") < 1e-4


@pytest.mark.parametrize(
    "device", ["least", *(long(device) for device in DEVICES if device != "least")]
)
@pytest.mark.parametrize("name", GENERAL_MODELS)
def test_general_programs(tmp_path, name, device):
    path = tmp_path / f"{name}.onnx"
    requests = GENERAL_MODELS[name](path)
    bundle = general_bundle(path, "--target", "vulkan -max_num_threads=128", "--no-fallback")
    with Daemon(bundle, env=lavapipe(tmp_path, device)) as daemon:
        assert_agrees(daemon, path, requests)
        assert daemon.models[name]["kernels"]["vulkan"] > 3


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("encoder", EVERY_FEATURE),
        *(long(name, target) for name in ARCHITECTURES for target in [*PRESETS, EVERY_FEATURE]),
    ],
)
def test_the_listing_is_the_bundles_code_and_is_valid(tmp_path, name, target):
    path = tmp_path / f"{name}.onnx"
    (ARCHITECTURES | GENERAL_MODELS)[name](path)
    run("tensorc", path, "--target", target, "-o", tmp_path / "bundle")
    bundle, modules = (tmp_path / "bundle").read_bytes(), modules_of(path, target)
    assert len(modules) > 3
    for text in modules:
        assert assemble_and_validate(text) in bundle


def serve(path, environment, target="vulkan"):
    return Daemon(general_bundle(path, "--target", target), env=environment)


@pytest.mark.parametrize(("width", "copies"), [(5, 0), (300000, 3)])
def test_inputs_share_a_binding_and_are_copied_only_if_they_lie_apart(tmp_path, width, copies):
    text = f"""net (float[n, {width}] x) => (float[n, {width}] y) {{
        p = Mul(x, a)
        q = Max(p, b)
        r = Min(q, c)
        y = Div(r, d)
    }}"""
    constants = {name: random_tensor(width, seed=i) for i, name in enumerate("abcd")}
    path = save_model(tmp_path / "net.onnx", text, **constants)
    with serve(path, lavapipe(tmp_path, "adreno", "buffers=4")) as daemon:
        assert_agrees(daemon, path, [{"x": random_tensor(n, width)} for n in (3, 0, 3)], 1e-6)
        before = calls(tmp_path)
        assert_agrees(daemon, path, [{"x": random_tensor(2, width)}], 1e-6)
        assert (calls(tmp_path) - before)["CmdCopyBuffer"] == 2 + copies


def test_a_grid_of_more_than_65535_blocks_is_dispatched_in_pieces(tmp_path):
    path = save_model(tmp_path / "net.onnx", "net (float[n] x) => (float[n] y) { y = Neg(x) }")
    with serve(path, lavapipe(tmp_path), "vulkan -max_num_threads=16") as daemon:
        assert_agrees(daemon, path, [{"x": random_tensor(16 * 65535 + 1)}], 0)
        before = calls(tmp_path)
        assert_agrees(daemon, path, [{"x": random_tensor(16 * 65535 * 2 + 1)}], 0)
        assert (calls(tmp_path) - before)["CmdDispatch"] == 3


ARGMAX = "net (float[{}] x) => (int64[1] y) {{ y = ArgMax(x) }}"


def test_a_loop_that_lavapipe_would_cut_short_stays_on_the_cpu(tmp_path):
    path = save_model(tmp_path / "net.onnx", ARGMAX.format(70000))
    config = {"models": {"net": {"path": path, "target": "vulkan"}}}
    with Daemon(config=config, env=lavapipe(tmp_path)) as daemon:
        assert_agrees(daemon, path, [{"x": np.arange(70000, dtype=np.float32)}], 0)
        assert "ends loops after 65000" in daemon.models["net"]["fallbacks"][0]["reason"]


@pytest.mark.parametrize("extent", ["n", 70000])
def test_a_loop_that_was_cut_short_fails_its_request(tmp_path, extent):
    path = save_model(tmp_path / "net.onnx", ARGMAX.format(extent))
    run("tensorc", path, "--target", "vulkan", "-o", tmp_path / "net.bundle")
    with Daemon(tmp_path / "net.bundle", env=lavapipe(tmp_path)) as daemon:
        with pytest.raises(RequestError, match="cut a kernel's loops short"):
            daemon.infer("net", {"x": np.arange(70000, dtype=np.float32)})
        outcomes = set()
        for size in range(65525, 65540) if extent == "n" else ():
            try:
                assert_agrees(daemon, path, [{"x": np.arange(size, dtype=np.float32)}], 0)
                outcomes.add("right")
            except RequestError as error:
                assert "loops short" in error.message
                outcomes.add("refused")
        assert extent != "n" or outcomes == {"right", "refused"}


def test_a_tensor_beyond_the_buffer_range_is_never_bound(tmp_path):
    text = "net (float[{0}] x) => (float[{0}] y) {{ y = Neg(x) }}"
    fixed = save_model(tmp_path / "fixed.onnx", text.format(4097))
    free = save_model(tmp_path / "free.onnx", text.format("n"))
    models = {"fixed": {"path": fixed, "target": "vulkan"}}
    models["free"] = {"path": general_bundle(free, "--target", "vulkan")}
    with Daemon(config={"models": models}, env=lavapipe(tmp_path, claims="range=16384")) as daemon:
        assert_agrees(daemon, fixed, [{"x": random_tensor(4097)}], 0)
        assert "the device binds only 16384" in daemon.models["fixed"]["fallbacks"][0]["reason"]
        with pytest.raises(RequestError, match="16400 bytes in one buffer"):
            daemon.infer("free", {"x": random_tensor(4097)})
        assert_agrees(daemon, free, [{"x": random_tensor(4096)}], 0)
