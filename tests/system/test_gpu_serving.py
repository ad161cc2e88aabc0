"""The daemon with a GPU: choosing it, caching, replay, and falling back. The GPU is a mock."""

import json

import numpy as np
import pytest

from tests.support.cuda import MockCuda
from tests.support.daemon import Daemon, relative_error, run
from tests.support.gpu import pocl, with_opencl_driver
from tests.support.models import onnxruntime_outputs, random_tensor, save_model

INPUTS = {"x": random_tensor(8, 40)}


def save_product(path, seed=0):
    text = "net (float[8, 40] x) => (float[8, 24] y) { p = MatMul(x, w)\n y = Tanh(p) }"
    return save_model(path, text, w=random_tensor(40, 24, seed=seed) / 8)


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return MockCuda(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def model(tmp_path):
    return save_product(tmp_path / "net.onnx")


def serve(model, environment, cache=None, **settings):
    config = {"models": {"net": {"path": model, "target": "cuda", **settings}}}
    return Daemon(config=config, cache=cache, env=environment)


def error_of(daemon, model, inputs=INPUTS):
    got = daemon.infer("net", inputs)
    return max(relative_error(got[k], v) for k, v in onnxruntime_outputs(model, inputs).items())


def test_a_run_replays_one_graph(mock, model):
    with serve(model, mock.environment()) as daemon:
        assert daemon.models["net"]["kernels"] == {"cuda": 1}
        assert "-arch=sm_87" in daemon.models["net"]["target"]
        for seed in range(3):
            assert error_of(daemon, model, {"x": random_tensor(8, 40, seed=seed)}) < 1e-6
        before = mock.events()
        for _ in range(5):
            daemon.infer("net", INPUTS)
        assert mock.events() - before == {"replay": 5}
        assert daemon.post("/v2/models/net/profile")
    events = mock.events()
    assert (events["load module"], events["plain copy"]) == (1, 1)  # that of the weights
    assert not events["build"] + events["plain launch"] + events["leak"]


def test_shapes_share_weights_and_a_workspace_and_keep_their_graphs(mock, tmp_path):
    text = "net (float[n, 40] x) => (float[n, 40] y) { p = Mul(x, w)\n y = Tanh(p) }"
    model = save_model(tmp_path / "net.onnx", text, w=random_tensor(40))
    requests = [{"x": random_tensor(rows, 40)} for rows in (3, 9, 5)]
    shapes = [f"--shape=x={len(inputs['x'])}x40" for inputs in requests]
    run("tensorc", model, "--target", "cuda", *shapes, "-o", tmp_path / "net.bundle")
    with serve(tmp_path / "net.bundle", mock.environment()) as daemon:
        for inputs in requests * 3:
            assert error_of(daemon, model, inputs) < 1e-6
        before = mock.events()
        for inputs in requests:
            assert error_of(daemon, model, inputs) < 1e-6
        assert mock.events() - before == {"replay": 3}
        assert (before["load module"], before["plain copy"]) == (4, 1)  # one is general
        assert before["allocate"] - before["free"] == 2  # the weight and the workspace
    assert not mock.events()["leak"]


def test_float16_uses_tensor_cores_only_where_there_are_some(mock, model):
    with serve(model, mock.environment(), precision="fp16") as daemon:
        assert 1e-5 < error_of(daemon, model) < 2e-3
    with serve(model, mock.environment(), precision="fp16", target="cuda:1") as daemon:
        assert "-arch=sm_53" in daemon.models["net"]["target"]
        assert error_of(daemon, model) < 1e-6


def test_the_module_is_cached_under_the_drivers_version(mock, model, tmp_path):
    def work_to_serve(**settings):
        with serve(model, mock.environment(**settings), tmp_path / "cache") as daemon:
            assert error_of(daemon, model) < 1e-6
        return mock.events("tensorc")["build"], mock.events("tensorc")["replay"] > 0

    assert work_to_serve() == (1, True)
    assert work_to_serve() == (0, False)
    save_product(model, seed=1)
    assert work_to_serve() == (0, True)  # new weights are compared with the CPU, but build nothing
    assert work_to_serve(version=12040) == (1, True)


def test_what_the_gpu_lacks_runs_on_the_cpu(mock, tmp_path):
    text = """net (float[8, 40] x, float[8, 24] z) => (float[8, 24] y, float[8, 24] s) {
        p = MatMul(x, w)
        s = Softmax(p)
        c = CumSum(s, axis)
        m = Softmax(c)
        t = Sin(m)
        u = Softmax(t)
        y = Add(u, z)
    }"""
    model = save_model(tmp_path / "net.onnx", text, w=random_tensor(40, 24), axis=np.int64(1))
    with serve(model, mock.environment()) as daemon:
        reasons = " ".join(item["reason"] for item in daemon.models["net"]["fallbacks"])
        assert "works in sequence" in reasons and "cuda has no sin for float32" in reasons
        for seed in range(3):
            assert error_of(daemon, model, INPUTS | {"z": random_tensor(8, 24, seed=seed)}) < 1e-6


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"fault": "miscompile"}, 'the GPU disagrees with the CPU on output "y"'),
        ({"fault": "refuse"}, "the driver cannot build the kernels: line 1: no"),
        ({"fault": "crash"}, "the compiler crashed"),
        ({"fault": "no-device"}, "no CUDA-capable device"),
        ({"memory": 2000}, "out of memory"),
    ],
)
def test_trouble_is_reported_and_falls_back_if_allowed(mock, model, trouble, words):
    net = {"path": model, "target": "cuda"}
    config = {"models": {"net": net, "strict": net | {"fallback": False}}}
    with Daemon(config=config, env=mock.environment(**trouble)) as daemon:
        status = daemon.models
        assert status["net"]["kernels"] == {"cpu": 1} and words in status["net"]["device_error"]
        assert words in daemon.log and error_of(daemon, model) < 1e-6
        assert words in run("tensorctl", "--socket", daemon.socket, "status").stdout
        assert status["strict"]["state"] != "READY" and words in status["strict"]["error"]
    assert not mock.events()["leak"] + mock.events("tensorc")["leak"]


@pytest.mark.parametrize(("fault", "words"), [("miscompile", "disagrees"), ("refuse", "build")])
def test_a_general_program_returns_to_a_gpu_that_has_recovered(mock, tmp_path, fault, words):
    text = "net (float[n, 40] x) => (float[n, 24] y) { p = MatMul(x, w)\n y = Tanh(p) }"
    model = save_model(tmp_path / "net.onnx", text, w=random_tensor(40, 24) / 8)
    with serve(model, mock.environment(fault=fault), fallback=False) as daemon:
        assert daemon.models["net"]["state"] != "READY" and words in daemon.models["net"]["error"]
    for trouble, device in [({"fault": fault}, "cpu"), ({}, "cuda")]:
        with serve(model, mock.environment(**trouble), tmp_path / "cache") as daemon:
            assert error_of(daemon, model) < 1e-6
            assert daemon.models["net"]["kernels"] == {device: 1}


def test_a_cached_model_falls_back_when_memory_has_run_short(mock, model, tmp_path):
    with serve(model, mock.environment(), tmp_path / "cache"):
        pass
    with serve(model, mock.environment(memory=2000), tmp_path / "cache") as daemon:
        assert "out of memory" in daemon.models["net"]["device_error"]
        assert error_of(daemon, model) < 1e-6


def test_a_bundle_from_another_machine_is_built_on_loading(mock, model, tmp_path):
    run("tensorc", model, "--target", "cuda -arch=sm_72", "-o", tmp_path / "net.bundle")
    with serve(tmp_path / "net.bundle", mock.environment()) as daemon:
        assert daemon.models["net"]["kernels"] == {"cuda": 1} and error_of(daemon, model) < 1e-6
    assert mock.events()["build"] == 1


def test_tuning_records_reach_the_daemon(mock, model, tmp_path):
    cache, environment = tmp_path / "cache", mock.environment()
    options = ["--tune", "0.01", "--cache-dir", cache, "--emit", "graph"]
    assert "rejected" not in run("tensorc", model, *options, env=environment).stderr
    contents = json.loads((cache / "tuning.json").read_text())
    (record,) = contents["records"]
    assert record["workload"].startswith("cuda Mock GPU 0 fp32:")
    functions = set()
    for splits in (1, 3):
        record["knobs"] = {"splits": splits}
        (cache / "tuning.json").write_text(json.dumps(contents))
        with serve(model, environment, cache) as daemon:
            assert error_of(daemon, model) < 1e-6
            kernels = daemon.post("/v2/models/net/profile")["kernels"]
            functions |= {k["function"] for k in kernels if k["function"].startswith("cuda")}
    assert len(functions) == 2


def devices(environment, *options):
    listed = json.loads(run("tensorctl", *options, "devices", "--json", env=environment).stdout)
    return [(d["kind"], d.get("unusable") or d.get("note") or d["target"]) for d in listed[1:]]


def test_devices_are_listed_with_reasons(mock, model, tmp_path):
    environment = with_opencl_driver(None, tmp_path) | mock.environment(arch=50)
    with serve(model, environment, target="auto", fallback=False) as daemon:
        assert devices(environment, "--socket", daemon.socket)[:3] == [
            ("cuda", "it is older than sm_53"),
            ("cuda", "cuda:1"),
            ("opencl", "the OpenCL loader finds no driver; see /etc/OpenCL/vendors"),
        ]
        assert "-from_device=1" in daemon.models["net"]["target"]


def test_auto_passes_over_a_cpu_behind_opencl(mock, model, tmp_path):
    environment = pocl(tmp_path) | mock.environment(fault="no-device")
    with Daemon(model, env=environment) as daemon:
        listed = devices(environment, "--socket", daemon.socket)
        assert ("opencl", "not a GPU, so auto passes it over") in listed
        save_product(model, seed=1)
        status = daemon.reload()["models"]["net"]
        assert status["version"] == "2" and status["kernels"] == {"cpu": 1}


def test_opencl_binaries_are_cached(model, tmp_path):
    (tmp_path / "later").mkdir()
    cannot_compile = pocl(tmp_path / "later") | {"POCL_EXTRA_BUILD_FLAGS": "-Dget_local_id=)"}
    for environment in (pocl(tmp_path), cannot_compile):
        with serve(model, environment, tmp_path / "cache", target="opencl") as daemon:
            assert daemon.models["net"]["kernels"] == {"opencl": 1}
            assert error_of(daemon, model) < 1e-6
    with serve(model, cannot_compile, target="opencl") as daemon:
        assert "the driver cannot build the kernels" in daemon.models["net"]["device_error"]
