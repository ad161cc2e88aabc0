"""Models and the config change under a running daemon, and no client notices but by the answers."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from tests.support.daemon import BIN, IS_SANITIZED, ROOT, Daemon, refusal, run
from tests.support.service import (
    MeddledCompiler,
    mark_of,
    save_marked,
    swap_under_traffic,
)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def model(tmp_path):
    return save_marked(tmp_path / "m.onnx", 2)


@pytest.fixture
def daemon(model, cache):
    with Daemon(config={"models": {"m": {"path": model}}}, cache=cache) as daemon:
        assert mark_of(daemon) == 2
        yield daemon


def await_mark(daemon, mark):
    daemon.wait_for(lambda: mark_of(daemon) == mark, seconds=120)


def in_place(path, mark):
    save_marked(path, mark)


def by_rename(path, mark):
    save_marked(path.with_name("fresh"), mark).replace(path)


def by_backup_and_create(path, mark):
    path.replace(path.with_name("backup"))
    save_marked(path, mark)


def with_the_old_time(path, mark):
    before = path.stat()
    os.utime(save_marked(path, mark), ns=(before.st_atime_ns, before.st_mtime_ns))


def point(link, target):
    link.with_name("link").symlink_to(target)
    link.with_name("link").replace(link)


def by_symlink(path, mark):
    (path.parent / "elsewhere").mkdir(exist_ok=True)
    point(path, save_marked(path.parent / "elsewhere" / str(mark), mark))


def behind_a_symlink(path, mark):
    if not path.is_symlink():
        by_symlink(path, mark)
    by_rename(path.resolve(), mark)


def as_a_config_map(path, mark):
    (path.parent / f"..{mark}").mkdir()
    save_marked(path.parent / f"..{mark}" / path.name, mark)
    point(path.parent / "..data", f"..{mark}")
    if not path.is_symlink():
        point(path, f"..data/{path.name}")


def with_its_folder(path, mark):
    shutil.rmtree(path.parent)
    time.sleep(0.3)
    path.parent.mkdir()
    save_marked(path, mark)


SAVES = [in_place, by_rename, by_backup_and_create, with_the_old_time, by_symlink]
SAVES += [behind_a_symlink, as_a_config_map, with_its_folder]


@pytest.mark.parametrize("save", SAVES)
def test_every_way_of_saving_is_seen_again_and_again(daemon, model, save):
    for mark in [3, 4]:
        save(model, mark)
        await_mark(daemon, mark)
    assert daemon.models["m"]["error"] is None


def test_the_config_adds_replaces_and_removes(daemon, model, tmp_path):
    other = save_marked(tmp_path / "other.onnx", 5)
    daemon.write_config({"models": {"m": {"path": other}, "n": {"path": model}}})
    await_mark(daemon, 5)
    daemon.wait_for(lambda: daemon.models["n"]["state"] == "READY")
    assert mark_of(daemon, "n") == 2
    daemon.config_path.write_text(f"models:\n  n: {{path: {model}, priority: 1}}\n")
    daemon.wait_for(lambda: "m" not in daemon.models)
    assert daemon.models["n"]["version"] == "1"
    with refusal(404, "unknown model"):
        mark_of(daemon)


def test_a_config_that_is_still_being_written_is_left_alone(daemon, model):
    with daemon.config_path.open("w") as file:
        print("models:", file=file, flush=True)
        time.sleep(0.5)
        print(f"  m: {{path: {model}}}\n  n: {{path: {model}}}", file=file)
    daemon.wait_for(lambda: "n" in daemon.models)
    assert "removed" not in daemon.log


def test_sighup_reloads_and_unchanged_contents_keep_their_version(daemon, model):
    by_rename(model, 2)
    assert daemon.reload()["models"]["m"]["version"] == "1"
    # A write through another name raises no event in the model's folder.
    alias = daemon.config_path.with_name("alias")
    os.link(model, alias)
    save_marked(alias, 3)
    daemon.process.send_signal(signal.SIGHUP)
    await_mark(daemon, 3)
    assert daemon.models["m"]["version"] == "2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("models: [", "malformed YAML"), ("", "empty"), ("modles:", "line 1"), (None, "No such file")],
)
def test_a_broken_config_changes_nothing(daemon, tmp_path, text, cause):
    daemon.config_path.unlink() if text is None else daemon.config_path.write_text(text)
    error = daemon.wait_for(lambda: daemon.get("/status")["config_error"])
    assert cause in error and error in daemon.log
    with refusal(400, cause):
        daemon.reload()
    assert mark_of(daemon) == 2
    daemon.write_config({"models": {"m": {"path": save_marked(tmp_path / "other.onnx", 3)}}})
    await_mark(daemon, 3)
    assert daemon.get("/status")["config_error"] is None


def test_a_half_copied_model_leaves_the_old_one_serving(daemon, model, tmp_path):
    whole = save_marked(tmp_path / "whole.onnx", 3).read_bytes()
    model.write_bytes(whole[: len(whole) // 2])
    error = daemon.wait_for(lambda: daemon.models["m"]["error"])
    assert "truncated" in error and error in daemon.log
    assert (mark_of(daemon), daemon.models["m"]["state"]) == (2, "READY")
    with model.open("ab") as file:
        file.write(whole[len(whole) // 2 :])
    await_mark(daemon, 3)
    assert daemon.models["m"]["error"] is None


def test_a_model_that_was_missing_loads_when_it_comes(tmp_path, cache):
    path = tmp_path / "not" / "yet" / "m.onnx"
    with Daemon(path, cache=cache) as daemon:
        assert daemon.models["m"]["state"] == "UNAVAILABLE"
        path.parent.mkdir(parents=True)
        save_marked(path, 3)
        daemon.wait_for(lambda: daemon.get("/status")["ready"])
        assert mark_of(daemon) == 3


def test_the_check_gates_every_swap(daemon, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4, ">f4"))
    np.save(tmp_path / "sum.npy", np.full(4, 2.001))
    check = {"inputs": {"x": tmp_path / "x.npy"}, "outputs": {"sum": tmp_path / "sum.npy"}}
    status = daemon.reload({"models": {"m": {"path": model, "check": check}}})
    assert (status["models"]["m"]["version"], status["models"]["m"]["error"]) == ("2", None)
    by_rename(model, 3)
    error = daemon.wait_for(lambda: daemon.models["m"]["error"])
    assert 'the check failed: output "sum"' in error and "is 3, but 2.001" in error
    assert mark_of(daemon) == 2
    np.save(tmp_path / "sum.npy", np.full(4, np.nan))
    assert "nan was expected" in daemon.reload()["models"]["m"]["error"]
    np.save(tmp_path / "sum.npy", np.full(4, 3))
    await_mark(daemon, 3)


def test_params_and_external_data_are_watched_too(tmp_path, cache):
    def export(mark):
        source = save_marked(tmp_path / "source.onnx", mark, width=512)
        run("tensorc", source, "--emit", "graph-json", "-o", tmp_path / "m.json")
        (tmp_path / "weights.bin").unlink(missing_ok=True)
        external = {"save_as_external_data": True, "location": "weights.bin"}
        onnx.save(onnx.load(source), tmp_path / "fresh.onnx", **external)

    export(2)
    shutil.copy(tmp_path / "fresh.onnx", tmp_path / "n.onnx")
    with Daemon(tmp_path / "m.json", tmp_path / "n.onnx", cache=cache) as daemon:
        export(3)
        daemon.wait_for(lambda: mark_of(daemon, "m") == mark_of(daemon, "n") == 3, seconds=120)


def test_labels_follow_their_file(daemon, model, tmp_path):
    def top_class():
        x = {"name": "x", "datatype": "FP32", "shape": [4], "data": [0, 0, 1, 0]}
        request = {"inputs": [x], "outputs": [{"name": "sum", "parameters": {"classification": 1}}]}
        return daemon.post("/v2/models/m/infer", request)["outputs"][0]["data"]

    labels = tmp_path / "labels.txt"
    labels.write_text("a\nb\nc\nd\n")
    daemon.reload({"models": {"m": {"path": model, "labels": labels}}})
    assert top_class() == ["2.000000:2:c"]
    labels.write_text("a\r\nb\r\ncafé\r\n", "utf-16")
    daemon.wait_for(lambda: top_class() == ["2.000000:2:café"], seconds=120)


def test_a_setting_that_needs_a_restart_says_so(daemon, model):
    config = {"models": {"m": {"path": model}}}
    assert daemon.reload(config | {"threads": 7})["needs_restart"] == ["threads"]
    assert "the change to threads needs a restart" in daemon.log
    assert daemon.reload(config)["needs_restart"] == []


def test_a_later_change_overtakes_a_compile_that_hangs(model, tmp_path):
    compiler = MeddledCompiler(tmp_path / "bin")
    with Daemon(config={"models": {"m": {"path": model}}}, programs=compiler.folder) as daemon:
        with compiler.misbehaving("hang", "stuck.onnx"):
            stuck = save_marked(tmp_path / "stuck.onnx", 3)
            daemon.write_config({"models": {"m": {"path": stuck}}})
            daemon.wait_for(lambda: compiler.calls("stuck.onnx"))
            assert mark_of(daemon) == 2 and daemon.models["m"]["loading"]
            status = daemon.reload({"models": {"m": {"path": save_marked(model, 4)}}})
        assert (mark_of(daemon), status["models"]["m"]["error"]) == (4, None)


def test_unload_and_load_through_the_repository(daemon, model):
    daemon.post("/v2/repository/models/m/unload")
    by_rename(model, 3)
    assert daemon.reload()["models"]["m"]["state"] == "UNAVAILABLE"
    with refusal(503, "unloaded"):
        mark_of(daemon)
    daemon.post("/v2/repository/models/m/load")
    assert mark_of(daemon) == 3


def test_an_idle_model_gives_up_its_memory_and_still_answers(tmp_path):
    model = save_marked(tmp_path / "m.onnx", 2, width=4 << 20)
    with Daemon(config={"models": {"m": {"path": model}}}) as daemon:
        assert mark_of(daemon) == 2
        loaded, compiled = daemon.memory_bytes(), daemon.metric("tensord_kernels_compiled_total")
        daemon.reload({"models": {"m": {"path": model, "idle_unload": "100ms"}}})
        for _ in range(2):
            daemon.wait_for(lambda: daemon.models["m"]["specialisations"] == 0)
            if not IS_SANITIZED:
                daemon.wait_for(lambda: daemon.memory_bytes() < loaded - 24e6, seconds=60)
            assert mark_of(daemon) == 2
        assert daemon.metric("tensord_kernels_compiled_total") == compiled


@pytest.mark.parametrize("swaps", [30, pytest.param(500, marks=pytest.mark.long)])
def test_swaps_under_eight_clients_lose_and_mix_nothing(tmp_path, swaps):
    (early_memory, early_files), (memory, files) = swap_under_traffic(tmp_path, swaps)
    print(f"memory {early_memory} -> {memory} bytes, descriptors {early_files} -> {files}")
    assert files <= early_files
    assert IS_SANITIZED or memory < early_memory + 4e6


@pytest.mark.long
def test_swaps_are_clean_under_thread_sanitizer(tmp_path):
    build = ROOT / "build-threads"
    configure = ["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DTENSORD_SANITIZE=thread"]
    subprocess.run(configure, check=True)
    subprocess.run(["cmake", "--build", build, "--target", "tensord"], check=True)
    shutil.copy(BIN / "tensorc", build / "bin")
    swap_under_traffic(tmp_path, 500, build / "bin")  # a report changes the exit status
