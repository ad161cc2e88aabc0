"""A GPU that fails or is late, with nobody there. The drivers are stand-ins."""

import http.client
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.cuda import MockCuda
from tests.support.daemon import ROOT, Daemon, RequestError, refusal, write_atomically
from tests.support.gpu import pocl
from tests.support.models import save_model

X = {"x": np.float32([1, 2, 4, 3])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recovery")


@pytest.fixture(scope="module")
def mock(folder):
    return MockCuda(folder)


@pytest.fixture(scope="module")
def model(folder):
    return save_model(folder / "m.onnx", "g (float[4] x) => (float[4] y) { y = Add(x, x) }")


@pytest.fixture
def serve(folder, model):
    def start(environment, target="cuda", **more):
        models = {"m": {"path": model, "target": target}, **more}
        return Daemon(config={"models": models}, cache=folder / "cache", env=environment)

    yield start
    for record in folder.glob("cache/crashes/*"):
        record.unlink()


def device_of(daemon, name="m"):
    """Where the model gives the right answer, or None if it gives none."""
    with suppress(OSError, http.client.HTTPException, RequestError), daemon.client() as client:
        assert client.infer(name, X)["y"].tolist() == [2, 4, 8, 6]
        return next(iter(client.get("/status")["models"][name]["kernels"]))
    return None


def lose_gpu(daemon, trigger, code):
    write_atomically(trigger, str(code))
    with refusal(503, f"error {code}"), daemon.client() as client:
        client.infer("m", X)


def await_restart(daemon, count, device):
    daemon.connection.close()
    daemon.wait_for(lambda: daemon.log.count("CPU: ") == count + 1, seconds=120)
    daemon.wait_for(lambda: device_of(daemon) == device, seconds=120)


@pytest.mark.parametrize("code", [700, 702, 719])
def test_a_fatal_error_restarts_the_daemon_which_is_not_ready_meanwhile(
    serve, mock, tmp_path, code
):
    with serve(mock.environment(trigger=tmp_path / "fault")) as daemon:
        # A request that has begun keeps the old daemon there to be asked.
        probes = [socket.socket(socket.AF_UNIX) for _ in range(2)]
        for probe, route in zip(probes, ["health", "models/m"], strict=True):
            probe.connect(str(daemon.socket))
            probe.sendall(f"GET /v2/{route}/ready HTTP/1.1\r\n".encode())
        assert device_of(daemon) == "cuda"
        lose_gpu(daemon, tmp_path / "fault", code)
        for probe in probes:
            with probe:
                probe.sendall(b"\r\n")
                assert probe.recv(4096).startswith(b"HTTP/1.1 400")
        await_restart(daemon, 1, "cuda")
        assert daemon.get("/v2/health/ready") and daemon.metric("tensord_gpu_faults") == 1
        assert "error: the GPU is lost, so the daemon restarts" in daemon.log
        assert Path(f"/proc/{daemon.process.pid}/comm").read_text() == "tensord\n"


def test_an_error_that_passes_fails_one_request(serve, mock, tmp_path):
    with serve(mock.environment(trigger=tmp_path / "fault")) as daemon:
        (tmp_path / "fault").write_text("701")
        with refusal(500, "error 701"):
            daemon.infer("m", X)
        assert device_of(daemon) == "cuda" and "restarts" not in daemon.log


def test_a_service_manager_is_left_to_restart_it(serve, mock, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        environment = mock.environment(trigger=tmp_path / "fault")
        with serve(environment | {"NOTIFY_SOCKET": str(tmp_path / "notify")}) as daemon:
            lose_gpu(daemon, tmp_path / "fault", 700)
            daemon.expected_code = 1
            assert daemon.process.wait(120) == 1


def test_a_signal_to_stop_while_the_gpu_closes_prevents_the_restart(serve, mock, tmp_path):
    with serve(mock.environment(trigger=tmp_path / "fault", fault="stop")) as daemon:
        lose_gpu(daemon, tmp_path / "fault", 700)
        assert daemon.process.wait(60) == 0 and daemon.log.count("CPU: ") == 1


def test_a_gpu_that_keeps_failing_rests_while_the_cpu_serves(serve, mock, folder, tmp_path):
    environment = mock.environment(trigger=tmp_path / "fault")
    with serve(environment) as daemon:
        for count, device in enumerate(["cuda", "cuda", "cpu"], 1):
            lose_gpu(daemon, tmp_path / "fault", 719)
            await_restart(daemon, count, device)
        assert "rests after repeated faults" in daemon.models["m"]["device_error"]
        assert daemon.metric('tensord_model_device_error{model="m"}') == 1
    os.utime(folder / "cache/crashes/cuda", (time.time() - 58,) * 2)
    with serve(environment) as daemon:
        daemon.wait_for(lambda: device_of(daemon) == "cuda", seconds=120)
        assert daemon.metric('tensord_model_device_error{model="m"}') == 0
    os.utime(folder / "cache/crashes/cuda", (time.time() - 3601,) * 2)
    with serve(environment) as daemon:
        assert device_of(daemon) == "cuda" and daemon.metric("tensord_gpu_faults") == 0


def test_models_move_to_a_gpu_that_comes_late(serve, mock, model, tmp_path):
    (tmp_path / "absent").touch()
    others = {
        "auto": {"path": model, "fallback": False},  # which spares it a race with the CPU
        "strict": {"path": model, "target": "cuda", "fallback": False},
        "cpu": {"path": model, "target": "cpu"},
    }
    with serve(mock.environment(absent=tmp_path / "absent"), **others) as daemon:
        names = ["m", *others]
        assert [device_of(daemon, name) for name in names] == ["cpu", "cpu", None, "cpu"]
        (tmp_path / "absent").unlink()
        wanted = ["cuda", "cuda", "cuda", "cpu"]
        daemon.wait_for(lambda: [device_of(daemon, name) for name in names] == wanted, seconds=120)
        assert daemon.models["cpu"]["version"] == "1"


def test_an_opencl_driver_that_is_installed_later_is_found(serve, folder):
    environment = pocl(folder)
    (folder / "vendors/only.icd").rename(folder / "later.icd")
    with serve(environment, "opencl") as daemon:
        assert device_of(daemon) == "cpu"
        (folder / "later.icd").rename(folder / "vendors/only.icd")
        daemon.wait_for(lambda: device_of(daemon) == "opencl", seconds=120)


def test_a_lost_opencl_context_restarts_the_daemon(serve, folder, tmp_path):
    source = ROOT / "tests/support/failing_opencl.c"
    options = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-o", tmp_path / "libOpenCL.so.1"]
    subprocess.run(["cc", source, *options], check=True)
    loader = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    mocked = {"MOCK_OPENCL_LOADER": loader, "MOCK_OPENCL_TRIGGER": str(tmp_path / "fault")}
    with serve(pocl(folder) | mocked | {"LD_LIBRARY_PATH": str(tmp_path)}, "opencl") as daemon:
        lose_gpu(daemon, tmp_path / "fault", -5)
        await_restart(daemon, 1, "opencl")
