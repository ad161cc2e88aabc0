"""What was accepted serves on, whatever happens to its files, and can be gone back to."""

import json
import os
import shutil
import time
from datetime import UTC, datetime

import numpy as np
import onnx
import pytest

from clients.python import tensord
from tests.support import vta
from tests.support.daemon import refusal, run
from tests.support.models import save_model
from tests.support.service import (
    ANY_RANK,
    ONES,
    SEGFAULT,
    MeddledCompiler,
    mark_of,
    order,
    raw_inference,
    save_marked,
    save_scripted,
    send,
)
from tests.support.updates import AS_A_SERVICE, Installation, push, roll_back, unpush


def serving(daemon, name="m"):
    return mark_of(daemon, name), daemon.models[name]["source"]


def tensorctl(daemon, *args):
    return run("tensorctl", "--socket", daemon.socket, *args)


MISHAPS = {
    "truncated": lambda board: board.model.write_bytes(board.model.read_bytes()[:50]),
    "No such file": lambda board: board.model.unlink(),
    "other.onnx": lambda board: board.configure(path="other.onnx"),
    "no-such-target": lambda board: board.configure(target="no-such-target"),
}


@pytest.mark.parametrize("cause", MISHAPS)
def test_the_last_good_version_serves_after_a_power_cut(board, cause):
    with board.start() as daemon:
        digest = daemon.models["m"]["digest"]
        daemon.kill()
    MISHAPS[cause](board)
    with board.start() as daemon:
        status = daemon.models["m"]
        assert serving(daemon) == (2, "last_good") and status["digest"] == digest
        assert cause in status["error"] and daemon.get("/v2/health/ready")["ready"]
        assert daemon.metric('tensord_model_last_good{model="m"}') == 1
        save_marked(board.model, 2)
        board.configure()
        assert daemon.reload()["models"]["m"]["error"] is None
        assert serving(daemon) == (2, "config") and daemon.models["m"]["version"] == "1"


def save_with_external_data(path, mark, location):
    model = onnx.load(save_marked(path, mark, width=512))
    (path.parent / location).parent.mkdir(exist_ok=True)
    (path.parent / location).unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location)
    return path.parent / location


def test_it_needs_none_of_its_files_nor_the_cache_nor_the_same_compiler(tmp_path):
    board, files = Installation(tmp_path, tmp_path / "cache"), tmp_path / "files"
    files.mkdir()
    save_with_external_data(files / "m.onnx", 2, "deep/weights")
    run("tensorc", files / "m.onnx", "--emit", "graph-json", "-o", files / "graph.json")
    (files / "labels").write_text("a\nb\nc\nd\n")
    np.save(files / "x.npy", ONES["x"])
    np.save(files / "sum.npy", ONES["x"] * 2)
    check = {"inputs": {"x": "files/x.npy"}, "outputs": {"sum": "files/sum.npy"}}
    models = {
        "m": {"path": "files/m.onnx", "labels": "files/labels", "check": check},
        "graph": {"path": "files/graph.json"},
        "tvm": save_scripted(files),
    }
    board.configure({"models": models})
    with board.start():
        pass
    shutil.rmtree(files)
    shutil.rmtree(board.cache)
    with board.start(programs=MeddledCompiler(tmp_path / "upgraded").folder) as daemon:
        assert serving(daemon) == serving(daemon, "graph") == (2, "last_good")
        daemon.infer("tvm", order(0))
        x = {"name": "x", "datatype": "FP32", "shape": [4], "data": [0, 0, 1, 0]}
        request = {"inputs": [x], "outputs": [{"name": "sum", "parameters": {"classification": 1}}]}
        assert daemon.post("/v2/models/m/infer", request)["outputs"][0]["data"] == ["2.000000:2:c"]


def test_a_damaged_copy_is_never_served_and_is_made_again(board):
    with board.start() as daemon:
        save_marked(board.model, 3)
        daemon.reload()
    (newest,) = (p for p in board.kept_files() if p.read_bytes() == board.model.read_bytes())
    stamp = newest.stat()
    os.utime(save_marked(newest, 9), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    board.model.unlink()
    with board.start() as daemon:
        assert serving(daemon) == (2, "last_good") and "missing or damaged" in daemon.log
    save_marked(board.model, 3)
    save_marked(newest, 9)
    with board.start() as daemon:
        assert serving(daemon) == (3, "config")
    assert newest.read_bytes() == board.model.read_bytes()


def test_a_version_that_crashes_the_daemon_gives_way_to_the_one_before(board, tmp_path):
    with board.start() as daemon:
        board.configure(**save_scripted(tmp_path))
        daemon.reload()
    for _ in range(2):
        daemon = board.start(wrapper=["prlimit", "--core=0"])
        with daemon, send(daemon, raw_inference("m", order(SEGFAULT))):
            daemon.expected_code = daemon.process.wait(60)
    with board.start() as daemon:
        assert serving(daemon) == (2, "last_good") and "set aside" in daemon.models["m"]["error"]
        board.configure(path=save_marked(tmp_path / "mended.onnx", 3))
        daemon.reload()
        roll_back(daemon)
        assert serving(daemon) == (2, "rollback")


def test_a_start_does_not_wait_for_an_update_that_has_hung_the_compiler(tmp_path):
    board, compiler = Installation(tmp_path, tmp_path / "cache"), MeddledCompiler(tmp_path / "bin")
    save_marked(board.model, 2)
    save_marked(tmp_path / "new.onnx", 3)
    with board.start(programs=compiler.folder):
        pass
    with compiler.misbehaving("hang", "new.onnx"):
        board.configure({"limits": {"compile_timeout": "200ms"}}, path="new.onnx")
        with board.start(programs=compiler.folder) as daemon:
            daemon.kill()
        board.configure(path="new.onnx")
        daemon = board.start(programs=compiler.folder, wait=False)
        try:
            daemon.wait_for(lambda: daemon.get("/status")["ready"], seconds=120)
            before = serving(daemon), daemon.models["m"]["error"]
        except BaseException:
            daemon.kill()
            raise
    with daemon:
        assert before[0] == (2, "last_good") and "did not finish" in before[1]
        daemon.wait_for(lambda: serving(daemon) == (3, "config"), seconds=120)


def test_a_service_starts_with_the_last_good_config(board, tmp_path):
    (tmp_path / "token").write_text("old")
    section = vta.vta_section(tmp_path)
    board.configure({"listen": {"token_file": "token"}, "vta": section})
    with board.start(env=AS_A_SERVICE) as daemon:
        assert daemon.get("/status")["config_source"] == "file"
    good = board.config_path.read_text()
    board.config_path.write_text("modles:")
    section["config"].write_text("{")
    options = ["--config", board.config_path, "--http", "off", "--socket", f"@{os.getpid()}"]
    env = os.environ | {"XDG_STATE_HOME": str(board.state)}
    assert "modles" in run("tensord", *options, check=False, env=env).stderr  # started by hand
    assert run("tensord", "--check", *options, check=False, env=env | AS_A_SERVICE).returncode == 1
    for contents, token in [("", "old"), ("new", "new")]:
        (tmp_path / "token").write_text(contents)
        with board.start(env=AS_A_SERVICE) as daemon, daemon.tcp_client() as client:
            with refusal(401, "token"):
                client.get("/status")
            reply = client.request("GET", "/status", headers={"Authorization": f"Bearer {token}"})
            status = json.loads(reply[1])
            assert status["config_source"] == "last_good" and "modles" in status["config_error"]
            assert mark_of(daemon) == 2
    with board.start(env=AS_A_SERVICE) as daemon:
        vta.vta_section(tmp_path)
        board.config_path.write_text(good)
        daemon.wait_for(lambda: daemon.get("/status")["config_source"] == "file", seconds=120)


def test_the_status_says_which_weights_serve(board, versions):
    before = datetime.now(UTC).replace(microsecond=0)
    with board.start() as daemon:
        first = daemon.models["m"]
        assert before <= datetime.fromisoformat(first["loaded_at"]) <= datetime.now(UTC)
        save_marked(board.model, 3)
        second = daemon.reload()["models"]["m"]
        assert second["digest"] != first["digest"] and second["loaded_at"] > first["loaded_at"]
        board.configure(path=save_marked(board.model.with_name("renamed"), 2))
        assert daemon.reload()["models"]["m"]["digest"] == first["digest"]


def test_rollback_goes_back_through_pushed_and_configured_versions(board, versions):
    with board.start() as daemon:
        with refusal(400, "no earlier version"):
            roll_back(daemon)
        first = push(daemon, versions.bundle(3))
        assert push(daemon, versions.bundle(4))["source"] == "push"
        status = roll_back(daemon)
        assert (status["version"], status["digest"]) == ("4", first["digest"])
        daemon.reload()
        assert serving(daemon) == (3, "rollback")
        daemon.kill()
    with board.start() as daemon:
        assert serving(daemon) == (3, "rollback")
        assert tensorctl(daemon, "rollback", "m").stdout == "m: version 2 is serving\n"
        assert serving(daemon) == (2, "rollback")
        with refusal(400, "no earlier version"):
            roll_back(daemon)
        with refusal(404, "unknown model"):
            roll_back(daemon, "absent")
        daemon.post("/v2/repository/models/m/unload")
        with refusal(400, "no earlier version"):
            roll_back(daemon)
        assert daemon.models["m"]["state"] == "UNAVAILABLE"
        push(daemon, versions.bundle(4))
        assert serving(daemon) == (4, "push")


def test_a_rollback_holds_until_a_change_is_accepted(board):
    with board.start() as daemon:
        save_marked(board.model, 3)
        daemon.reload()
        with tensord.Client(socket=daemon.socket) as client:
            assert client.rollback("m")["source"] == "rollback"
        board.model.write_text("half")
        assert daemon.reload()["models"]["m"]["error"] and mark_of(daemon) == 2
        save_marked(board.model, 3)
        assert daemon.reload()["models"]["m"]["error"] is None
    with board.start() as daemon:
        assert serving(daemon) == (2, "rollback")
        save_marked(board.model, 4)
        daemon.wait_for(lambda: serving(daemon) == (4, "config"), seconds=120)
        save_marked(board.model, 3)
        daemon.wait_for(lambda: serving(daemon) == (3, "config"), seconds=120)


def test_another_spelling_of_the_configs_path_is_no_change(board, versions, tmp_path):
    (tmp_path / "labels").write_text("a\nb\nc\nd\n")
    save_with_external_data(board.model, 2, "deep/weights")
    board.configure({"models": {name: {"path": "m.onnx", "labels": "labels"} for name in "mn"}})
    with board.start() as daemon:
        save_with_external_data(board.model, 3, "deep/weights")
        daemon.reload()
        roll_back(daemon)
        push(daemon, versions.bundle(4), "n")
    whole = board.config_path
    for board.config_path in [whole.name, whole]:
        with board.start(cwd=tmp_path) as daemon:
            assert serving(daemon) == (2, "rollback") and serving(daemon, "n") == (4, "push")
            assert daemon.models["n"]["hidden_change"] is None


def test_a_model_that_was_only_pushed_rolls_back_and_goes_without_a_trace(board, versions):
    with board.start() as daemon:
        for mark in [3, 4]:
            push(daemon, versions.bundle(mark), "added")
        roll_back(daemon, "added")
    with board.start() as daemon:
        assert serving(daemon, "added") == (3, "rollback")
        board.config_path.write_text("broken")  # which is no reason to refuse a push
        daemon.wait_for(lambda: daemon.get("/status")["config_error"])
        push(daemon, versions.bundle(4), "added")
        unpush(daemon, "added")
        assert list(daemon.models) == ["m"]
    assert [path.read_bytes() for path in board.kept_files()] == [board.model.read_bytes()]


def test_no_pushed_code_runs_once_pushing_is_off(board, versions):
    with board.start() as daemon:
        push(daemon, versions.bundle(3))
    board.configure({"listen": {}})
    board.model.unlink()
    with board.start() as daemon:
        assert serving(daemon) == (2, "last_good")
        save_marked(board.model, 4)
        board.configure()
        daemon.reload()
        assert serving(daemon) == (3, "push")
        board.configure({"listen": {}})
        daemon.reload()
        assert serving(daemon) == (4, "config")
        with refusal(400, "listen.allow_push is off"):
            roll_back(daemon)


def test_a_push_says_when_it_hides_a_changed_file(board, versions):
    with board.start() as daemon:
        assert push(daemon, versions.bundle(3))["hidden_change"] is None
        save_marked(board.model, 4)
        daemon.wait_for(lambda: f"a push hides the change to {board.model}" in daemon.log, 120)
        assert f"hides a change to {board.model}" in tensorctl(daemon, "status").stdout
        assert daemon.metric('tensord_model_hidden_change{model="m"}') == 1
    with board.start() as daemon:
        assert serving(daemon) == (3, "push") and "a push hides" in daemon.log
        unpush(daemon)
        assert serving(daemon) == (4, "config") and daemon.models["m"]["hidden_change"] is None


def test_a_version_that_cannot_serve_the_listed_shapes_is_refused(board, versions):
    save_marked(board.model, 2, length="N")
    board.configure(shapes=[{"x": [4]}, {"x": [6]}])
    others = ["--no-general", "--shape", "x=4", "--shape", "x=5"]
    with board.start() as daemon:
        with refusal(400, 'shapes: input "x": its shape is [6]'):
            push(daemon, versions.bundle(3))
        with refusal(400, "shapes: the bundle has no program for x [6]"):
            push(daemon, versions.bundle(3, *others, length="N"))
        assert serving(daemon) == (2, "config")
        push(daemon, versions.bundle(3, length="N"))
        assert mark_of(daemon, length=6) == 3


def save_with_ports(path, inputs="float[4] x", outputs="float[4] product, float[4] sum", body=None):
    body = body or "product = Cast<to = 1>(x) sum = Neg(product)"
    return save_model(path, f"other ({inputs}) => ({outputs}) {{ {body} }}")


CHANGES = {
    'no input "x"': {"inputs": "float[4] y", "body": "product = Neg(y) sum = Abs(y)"},
    'input "x" is INT32 [4], but was FP32 [4]': {"inputs": "int32[4] x"},
    'also needs the input "y"': {
        "inputs": "float[4] x, float[4] y",
        "body": "product = Neg(x) sum = Abs(y)",
    },
    'no output "sum"': {"outputs": "float[4] product", "body": "product = Neg(x)"},
    'output "sum" is FP32 [1], but was FP32 [4]': {
        "outputs": "float[4] product, float[1] sum",
        "body": "product = Neg(x) sum = ReduceSum(x)",
    },
}


def test_keep_interface_refuses_what_the_clients_could_not_use_even_after_a_restart(board):
    board.configure(keep_interface=True)
    with board.start() as daemon:
        for cause, change in CHANGES.items():
            save_with_ports(board.model, **change)
            error = daemon.reload()["models"]["m"]["error"]
            assert "keep_interface" in error and cause in error and mark_of(daemon) == 2
        save_marked(board.model, 3, length="N")
        assert daemon.reload()["models"]["m"]["error"] is None
        save_marked(board.model, 4)
    with board.start() as daemon:
        assert "is FP32 [4], but was FP32 [-1]" in daemon.models["m"]["error"]
        assert serving(daemon) == (3, "last_good")
        board.configure()
        daemon.wait_for(lambda: mark_of(daemon) == 4, seconds=120)


def test_without_it_such_a_version_gets_a_warning(board, versions, tmp_path):
    (tmp_path / "bundle").write_bytes(versions.bundle(3, length=5))
    with board.start() as daemon:
        assert push(daemon, versions.bundle(3))["warning"] is None
        complaint = tensorctl(daemon, "push", "m", tmp_path / "bundle").stderr
        warning = daemon.models["m"]["warning"]
        assert "cannot take the old version's requests" in warning
        assert warning in complaint and warning in daemon.log
        assert daemon.metric('tensord_model_warning{model="m"}') == 1
        assert roll_back(daemon)["warning"] is None


def test_a_version_that_failed_on_the_traffic_is_refused_after_a_restart_too(board):
    save_marked(board.model, 2, length=ANY_RANK)
    with board.start() as daemon:
        assert mark_of(daemon) == 2
        ports = "(float[] x) => (float[] product, float[] sum)"
        text = f"other {ports} {{ product = Mul(x, w) sum = Add(x, w) }}"
        save_model(board.model, text, w=np.ones(5, np.float32))
        assert "shapes in use" in daemon.reload()["models"]["m"]["error"]
    with board.start() as daemon:
        assert "shapes in use" in daemon.reload()["models"]["m"]["error"]
        assert serving(daemon) == (2, "last_good")


@pytest.mark.parametrize("stage", ["--describe", "--only-general"])
def test_a_load_whose_compiler_was_killed_is_tried_again(tmp_path, stage):
    board, compiler = Installation(tmp_path, tmp_path / "cache"), MeddledCompiler(tmp_path / "bin")
    save_marked(board.model, 2, length="N")
    (compiler.folder / "kill").write_text(stage)
    with board.start(programs=compiler.folder) as daemon:
        assert "the compiler was killed" in daemon.models["m"]["error"]
        (compiler.folder / "kill").unlink()
        daemon.wait_for(lambda: daemon.models["m"]["state"] == "READY", seconds=120)
        assert daemon.models["m"]["shapes"]["general"] and daemon.models["m"]["error"] is None


def test_the_tries_grow_rarer_and_a_bad_model_gets_none(tmp_path):
    board, compiler = Installation(tmp_path, tmp_path / "cache"), MeddledCompiler(tmp_path / "bin")
    save_marked(board.model, 2)
    (tmp_path / "bad.onnx").write_text("no model")
    board.configure({"models": {"m": {"path": "m.onnx"}, "bad": {"path": "bad.onnx"}}})
    began = time.monotonic()
    with compiler.misbehaving("kill", "m.onnx"), board.start(programs=compiler.folder) as daemon:
        daemon.wait_for(lambda: compiler.calls("m.onnx") >= 3, seconds=120)
        assert time.monotonic() - began > 1 + 2 and compiler.calls("bad.onnx") == 1
        assert daemon.models["m"]["state"] == "UNAVAILABLE"
        assert daemon.log.count("was killed") == 1


def test_external_data_may_come_after_the_model_and_in_parts(board):
    data = save_with_external_data(board.model, 3, "deep/weights")
    whole = data.read_bytes()
    shutil.rmtree(data.parent)
    with board.start() as daemon:
        assert "deep/weights" in daemon.models["m"]["error"]
        data.parent.mkdir()
        data.write_bytes(whole[:100])
        daemon.wait_for(lambda: "truncated" in daemon.models["m"]["error"], seconds=120)
        data.write_bytes(whole)
        daemon.wait_for(lambda: daemon.models["m"]["state"] == "READY", seconds=120)
        assert mark_of(daemon) == 3


def await_unloading(daemon):
    daemon.wait_for(lambda: daemon.models["m"]["specialisations"] == 0, seconds=120)


def test_an_idle_version_comes_back_without_its_files_or_the_cache(tmp_path):
    board = Installation(tmp_path, tmp_path / "cache", idle_unload="20ms")
    save_marked(board.model, 2, length=ANY_RANK)
    with board.start() as daemon:
        assert mark_of(daemon) == 2
        board.model.write_text("half")
        assert daemon.reload()["models"]["m"]["error"]
        await_unloading(daemon)
        shutil.rmtree(board.cache)
        assert mark_of(daemon) == mark_of(daemon, length=5) == 2


def test_a_stream_outlives_any_number_of_pushes(board, tmp_path):
    def counter(step):
        text = """counter (int64[1] x, int64[1] total) => (int64[1] y, int64[1] next) {
            scaled = Mul(x, step)
            next = Add(total, scaled)
            y = Identity(next)
        }"""
        save_model(tmp_path / "counter", text, step=np.array([step]))
        run("tensorc", tmp_path / "counter", "-o", tmp_path / "bundle", "--cache-dir", board.cache)
        return (tmp_path / "bundle").read_bytes()

    def count(**flags):
        return daemon.infer("m", {"x": np.array([1])}, sequence_id=1, **flags)["y"].item()

    board.configure(path="absent", state={"total": "next"}, idle_unload="20ms")
    with board.start() as daemon:
        push(daemon, counter(2))
        assert count(sequence_start=True) == 2
        await_unloading(daemon)
        for step in [3, 4, 5]:
            push(daemon, counter(step))
        assert count(sequence_end=True) == 4
        daemon.wait_for(lambda: len(board.kept_files()) == 3, seconds=120)


def test_a_typo_in_vtas_config_does_not_reach_a_version_that_serves(board, tmp_path):
    text = """def @main(%x: Tensor[(1, 16, 4, 4), int8], %w: Tensor[(16, 16, 1, 1), int8]) {
        cast(clip(right_shift(nn.conv2d(%x, %w, out_dtype="int32"), 2), a_min=0f, a_max=127f),
             dtype="int8")
    }"""
    (tmp_path / "m.relay").write_text(text)
    (tmp_path / "m.params").write_bytes(vta.params_bytes({"w": np.ones((16, 16, 1, 1), np.int8)}))
    section = vta.vta_section(tmp_path)
    board.configure({"vta": section}, path="m.relay", target="vta", idle_unload="20ms")
    with board.start() as daemon:
        section["config"].write_text("{")
        daemon.wait_for(lambda: daemon.get("/status")["config_error"], seconds=120)
        await_unloading(daemon)
        (y,) = daemon.infer("m", {"x": np.ones((1, 16, 4, 4), np.int8)}).values()
        assert (y == 4).all()
