"""General programs on the stand-ins for a GPU, against ONNX Runtime."""

import json

import numpy as np
import pytest

from tests.support.cuda import MockCuda
from tests.support.daemon import Daemon, RequestError, run
from tests.support.general import GENERAL_MODELS, assert_agrees, general_bundle, pictures
from tests.support.gpu import oclgrind, pocl, run_kernel_tests
from tests.support.models import save_model


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return MockCuda(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(params=GENERAL_MODELS)
def model(request, tmp_path):
    path = tmp_path / f"{request.param}.onnx"
    return path, GENERAL_MODELS[request.param](path)


def check(model, target, environment, tolerance=1e-4):
    path, requests = model
    with Daemon(
        general_bundle(path, "--target", target, "--no-fallback"), env=environment
    ) as daemon:
        assert_agrees(daemon, path, requests, tolerance)
        assert daemon.models[path.stem]["kernels"][target.split()[0]] > 3


def test_on_pocl(model, tmp_path):
    check(model, "opencl", pocl(tmp_path))


@pytest.mark.parametrize(
    ("target", "tolerance"),
    [
        ("cuda", 1e-4),
        pytest.param("cuda -arch=sm_72 -precision=fp16", 1e-2, marks=pytest.mark.long),
    ],
)
def test_as_ptx(model, mock, target, tolerance):
    check(model, target, mock.environment(), tolerance)
    assert not mock.events()["replay"] + mock.events()["leak"]


@pytest.mark.parametrize("rounds", [range(1), pytest.param(range(1, 4), marks=pytest.mark.long)])
def test_layers_as_ptx(mock, rounds):
    run_kernel_tests("cuda", mock.environment(), general=rounds)


@pytest.mark.long
def test_oclgrind_finds_no_race_or_bad_access(tmp_path):
    result = run_kernel_tests("opencl", oclgrind(tmp_path), general=range(4))
    assert not result.stderr, result.stderr[:4000]


def test_convolutions_and_products_keep_their_tiles(model):
    source = run("tensorc", model[0], "--target", "opencl", "--emit", "opencl").stdout
    assert source.count("local float left_shared") >= 2


def test_the_daemon_tries_a_general_program_out(mock, tmp_path):
    path = tmp_path / "encoder.onnx"
    requests = GENERAL_MODELS["encoder"](path)
    config = {"models": {"encoder": {"path": path, "target": "cuda"}}}
    with Daemon(config=config, env=mock.environment()) as daemon:
        assert_agrees(daemon, path, requests)
        assert list(daemon.models["encoder"]["kernels"]) == ["cuda"]
        assert daemon.metric("tensord_compile_waits_total") == 0
    with Daemon(config=config, env=mock.environment(fault="miscompile")) as daemon:
        assert_agrees(daemon, path, requests)
        assert "the GPU disagrees with the CPU" in daemon.models["encoder"]["device_error"]


def test_sizes_reach_the_gpu_as_tensors_also_in_a_loop(mock, tmp_path):
    text = """net (float[n] x) => (float[m] y) {
        count = Size(x)
        positive = Greater(x, zero)
        places = NonZero(positive)
        next = Add(places, one)
        around = Mod(next, count)
        flat = Reshape(around, all)
        start = Gather(x, flat)
        y = Loop(count, , start) <body = f (int64 i, bool c, float[m] v) => (bool d, float[m] w) {
            d = Identity(c)
            step = Sub(count, i)
            real = Cast<to = 1>(step)
            w = Add(v, real)
        }>
    }"""
    constants = {"zero": np.float32(0), "one": np.int64(1), "all": np.array([-1])}
    path = save_model(tmp_path / "net.onnx", text, **constants)
    with Daemon(general_bundle(path, "--target", "cuda"), env=mock.environment()) as daemon:
        assert_agrees(daemon, path, pictures((1,), (2,), (9,)))


def test_a_grid_that_cuda_cannot_launch_fails_only_its_request(mock, tmp_path):
    text = "net (float[n, 4, 4] x) => (float[n, 4, 4] y) { y = MatMul(x, x) }"
    path = save_model(tmp_path / "net.onnx", text)
    with Daemon(general_bundle(path, "--target", "cuda"), env=mock.environment()) as daemon:
        with pytest.raises(RequestError, match="at most 65535 blocks along an axis, not 65536"):
            daemon.infer("net", {"x": np.zeros((65536, 4, 4), np.float32)})
        assert_agrees(daemon, path, [{"x": np.ones((3, 4, 4), np.float32)}])


def test_a_product_of_sizes_keeps_its_wide_type(mock, tmp_path):
    text = """net (float[n] x) => (float[m] y) {
        y = Resize<mode = "nearest", nearest_mode = "floor",
                   coordinate_transformation_mode = "asymmetric">(x, , twice)
    }"""
    path = save_model(tmp_path / "net.onnx", text, twice=np.array([2], np.float32))
    with Daemon(general_bundle(path, "--target", "cuda"), env=mock.environment()) as daemon:
        assert_agrees(daemon, path, [{"x": np.arange(70000, dtype=np.float32)}], 0)


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_all_programs_have_the_same_weights(tmp_path, target):
    path = tmp_path / "encoder.onnx"
    GENERAL_MODELS["encoder"](path)

    def weights(*options):
        plan = json.loads(
            run("tensorc", path, "--target", target, *options, "--emit", "plan").stdout
        )
        return {node["name"] for node in plan["nodes"] if node["op"] == "null"}

    for n, t in [(1, 1), (8, 500)]:
        shapes = ["--shape", f"x={n}x{t}x16", "--shape", f"mask={n}x{t}"]
        assert weights("--share-weights", *shapes) == weights()
