"""The daemon with a Vulkan device: finding it, recording, caching, and each way to fail."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.daemon import (
    Daemon,
    RequestError,
    refusal,
    relative_error,
    run,
    write_atomically,
)
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.vulkan import calls, lavapipe

INPUTS = {"x": random_tensor(2, 40)}
OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, DEVICE_LOST, UNKNOWN = -1, -2, -4, -13


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = "net (float[2, 40] x) => (float[2, 40] y) { p = Mul(x, w)\n y = Tanh(p) }"
    return save_model(tmp_path_factory.mktemp("model") / "net.onnx", text, w=random_tensor(40))


def serve(model, environment, cache=None, **settings):
    config = {"models": {"net": {"path": model, "target": "vulkan", **settings}}}
    return Daemon(config=config, cache=cache, env=environment)


def assert_right(client, model, inputs=INPUTS):
    want = onnxruntime_outputs(model, inputs)["y"]
    assert relative_error(client.infer("net", inputs)["y"], want) < 1e-6


def fail(folder, program, function, result):
    write_atomically(folder / "trigger", f"{program} {function} {result}")


def test_a_run_is_recorded_once_and_pipelines_are_cached(model, tmp_path):
    with serve(model, lavapipe(tmp_path), tmp_path / "cache") as daemon:
        assert "VkLayer_khronos_validation" in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert daemon.models["net"]["kernels"] == {"vulkan": 1}
        assert "-thread_warp_size=" in daemon.models["net"]["target"]
        for seed in range(3):
            assert_right(daemon, model, {"x": random_tensor(2, 40, seed=seed)})
        before = calls(tmp_path)
        for _ in range(5):
            assert_right(daemon, model)
        assert calls(tmp_path) - before == {"QueueSubmit": 5, "WaitForFences": 5}
        profile = daemon.post("/v2/models/net/profile")
        assert "vulkan_" in json.dumps(profile)
    events = calls(tmp_path)
    assert events["CreateCommandPool"] == events["DestroyCommandPool"] and events["FilledCache"]
    assert calls(tmp_path, "tensorc")["CreateComputePipelines"]

    fail(tmp_path, "tensord", "FilledCache", UNKNOWN)  # the model does without it
    with serve(model, lavapipe(tmp_path), tmp_path / "cache") as daemon:
        assert daemon.models["net"]["kernels"] == {"vulkan": 1}
        assert_right(daemon, model)
    assert not calls(tmp_path, "tensorc") and calls(tmp_path)["FilledCache"]
    for new_driver in ["version=7", "uuid=7"]:
        with serve(model, lavapipe(tmp_path, claims=new_driver), tmp_path / "cache") as daemon:
            assert_right(daemon, model)
        assert calls(tmp_path, "tensorc")["EmptyCache"]


def test_a_general_program_keeps_few_recordings_and_serves_many_clients(tmp_path):
    path = save_model(tmp_path / "net.onnx", "net (float[n] x) => (float[n] y) { y = Neg(x) }")
    run("tensorc", path, "--target", "vulkan", "-o", tmp_path / "net.bundle")
    with Daemon(tmp_path / "net.bundle", env=lavapipe(tmp_path)) as daemon:

        def ask(first):
            with daemon.client() as client:
                for size in range(first, 300, 3):
                    x = random_tensor(size)
                    assert (client.infer("net", {"x": x})["y"] == -x).all()

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(ask, range(3)))
        events = calls(tmp_path)
        assert events["CreateCommandPool"] - events["DestroyCommandPool"] <= 4 * 16


def test_much_work_takes_several_submissions(tmp_path):
    text = "net (float[n] x) => (float[n] y) { s = Sin(x)\n y = Tan(s) }"
    path = save_model(tmp_path / "net.onnx", text)
    run("tensorc", path, "--target", "vulkan", "-o", tmp_path / "net.bundle")
    with Daemon(tmp_path / "net.bundle", env=lavapipe(tmp_path)) as daemon:
        assert_right(daemon, path, {"x": random_tensor(2_000_000)})
    events = calls(tmp_path)
    assert events["CmdDispatch"] > 1 and events["QueueSubmit"] > events["WaitForFences"]


def vulkan_devices(environment):
    with Daemon(config={"models": {}}, env=environment) as daemon:
        listed = run("tensorctl", "--socket", daemon.socket, "devices", "--json")
    return [device for device in json.loads(listed.stdout) if device["kind"] == "vulkan"]


def test_devices_are_listed_with_reasons(tmp_path):
    [plain] = vulkan_devices(lavapipe(tmp_path))
    assert (plain["target"], plain["note"]) == ("vulkan:0", "not a GPU, so auto passes it over")
    [board] = vulkan_devices(lavapipe(tmp_path, "raspberry-pi-5"))
    assert (board["max_threads"], board["shared_bytes"]) == (256, 16384) and "note" not in board
    [old] = vulkan_devices(lavapipe(tmp_path, claims=f"api={1 << 22}"))
    assert old["unusable"] == "it has Vulkan 1.0, and 1.1 is needed"


def test_a_second_device_is_chosen_by_its_number(model, tmp_path):
    environment = lavapipe(tmp_path, claims="threads=128")
    driver = {"library_path": "libvulkan_lvp.so", "api_version": "1.3.0"}
    (tmp_path / "own.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    environment["VK_ICD_FILENAMES"] += f":{tmp_path / 'own.json'}"
    threads = [device["max_threads"] for device in vulkan_devices(environment)]
    assert sorted(threads) == [128, 1024]
    with serve(model, environment, target="vulkan:1", fallback=False) as daemon:
        assert_right(daemon, model)
        assert "-from_device=1" in daemon.models["net"]["target"]
        assert bool(calls(tmp_path)["QueueSubmit"]) == (threads[1] == 128)
    with serve(model, environment, target="vulkan:2") as daemon:
        assert "there is no vulkan:2; the last is vulkan:1" in daemon.models["net"]["device_error"]


@pytest.mark.parametrize(
    ("program", "function", "result", "cause"),
    [
        ("tensorc", "CreateComputePipelines", UNKNOWN, "the driver cannot build kernel_"),
        ("tensorc", "CmdDispatch", UNKNOWN, "the GPU disagrees with the CPU"),
        ("tensorc", "WaitForFences", DEVICE_LOST, "the device hung, faulted or was reset"),
        ("tensord", "CreateDevice", OUT_OF_HOST_MEMORY, "the driver is out of memory"),
        ("tensord", "CreateComputePipelines", UNKNOWN, "Vulkan error -13"),
        ("tensord", "AllocateMemory", OUT_OF_DEVICE_MEMORY, "the device is out of memory"),
    ],
)
def test_a_failure_at_load_falls_back_if_it_may(model, tmp_path, program, function, result, cause):
    environment = lavapipe(tmp_path)
    fail(tmp_path, program, function, result)
    with serve(model, environment) as daemon:
        assert cause in daemon.models["net"]["device_error"]
        assert list(daemon.models["net"]["kernels"]) == ["cpu"]
        assert_right(daemon, model)
        daemon.reload(
            {"models": {"strict": {"path": model, "target": "vulkan", "fallback": False}}}
        )
        assert cause in daemon.models["strict"]["error"]


@pytest.mark.parametrize("function", ["QueueSubmit", "WaitForFences", "CreateCommandPool"])
def test_a_lack_of_memory_in_a_run_fails_only_that_request(tmp_path, function):
    path = save_model(tmp_path / "net.onnx", "net (float[n] x) => (float[n] y) { y = Neg(x) }")
    run("tensorc", path, "--target", "vulkan", "-o", tmp_path / "net.bundle")
    inputs = {"x": random_tensor(77)}
    with Daemon(tmp_path / "net.bundle", env=lavapipe(tmp_path)) as daemon:
        fail(tmp_path, "tensord", function, OUT_OF_DEVICE_MEMORY)
        with pytest.raises(RequestError, match="the device is out of memory"):
            daemon.infer("net", inputs)
        (tmp_path / "trigger").unlink()
        assert_right(daemon, path, inputs)


def test_a_lost_device_restarts_the_daemon(model, tmp_path):
    with serve(model, lavapipe(tmp_path), tmp_path / "cache") as daemon:
        fail(tmp_path, "tensord", "QueueSubmit", f"{DEVICE_LOST} once")
        with refusal(503, "the GPU is lost"), daemon.client() as client:
            client.infer("net", INPUTS)
        daemon.connection.close()
        daemon.wait_for(lambda: daemon.log.count("listening on http") == 2)
        daemon.wait_for(lambda: daemon.models["net"].get("kernels") == {"vulkan": 1})
        assert_right(daemon, model)
    assert "the device hung" in (tmp_path / "cache/crashes/vulkan").read_text()


def test_a_driver_that_is_installed_later_is_found(model, tmp_path):
    environment = lavapipe(tmp_path)
    (tmp_path / "driver.json").rename(tmp_path / "later")
    free = save_model(tmp_path / "free.onnx", "net (float[n] x) => (float[n] y) { y = Neg(x) }")
    models = {"net": {"path": model, "target": "vulkan"}}
    models["strict"] = {"path": free, "target": "vulkan", "fallback": False}
    with Daemon(config={"models": models}, env=environment) as daemon:
        status, cause = daemon.models, "the Vulkan loader finds no driver"
        assert cause in status["net"]["device_error"]
        assert status["strict"]["state"] != "READY" and cause in status["strict"]["error"]
        (tmp_path / "later").rename(tmp_path / "driver.json")
        daemon.wait_for(
            lambda: all(m.get("kernels") == {"vulkan": 1} for m in daemon.models.values())
        )
        assert_right(daemon, model)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("vulkan/raspberry-pi-5", "are for -supports_16bit_buffer=1, but the device has 0"),
        ("vulkan -max_shared_memory_per_block=32768", "=32768, but the device has 16384"),
        ("vulkan", "are for -max_num_threads=80, but the device has 64"),
    ],
)
def test_a_bundle_for_a_stronger_device_is_refused(model, tmp_path, target, cause):
    run("tensorc", model, "--target", target, "-o", tmp_path / "net.bundle")
    config = {"models": {"net": {"path": tmp_path / "net.bundle"}}}
    with Daemon(config=config, env=lavapipe(tmp_path, "adreno", "threads=64")) as daemon:
        assert cause in daemon.models["net"]["error"]
