"""Whatever dies, and whenever, the next start gives right answers."""

import os
import random
import resource
import signal
import time
from contextlib import suppress

import pytest

from tests.support.daemon import Daemon, refusal
from tests.support.models import save_small_network
from tests.support.service import (
    ABORT,
    HANG,
    OVERFLOW,
    SEGFAULT,
    MeddledCompiler,
    assert_answers_right,
    mark_of,
    order,
    raw_inference,
    save_marked,
    save_scripted,
    send,
)


@pytest.mark.parametrize("victim", ["tensord", "tensorc"])
@pytest.mark.parametrize("rounds", [2, pytest.param(60, marks=pytest.mark.long)])
def test_a_kill_at_any_moment_leaves_a_sound_cache(tmp_path, victim, rounds):
    chance = random.Random(rounds)
    model = save_small_network(tmp_path / "net.onnx")
    with Daemon(model) as daemon:
        load_seconds = daemon.models["net"]["load_seconds"]
    for turn in range(rounds):
        cache = tmp_path / str(turn)
        with Daemon(model, cache=cache, wait=False) as daemon:
            time.sleep(chance.uniform(0, load_seconds))
            for child in daemon.children if victim == "tensorc" or turn % 2 else []:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            if victim == "tensord":
                daemon.kill()
            else:
                daemon.reload()
                assert_answers_right(daemon, model)
        with Daemon(model, cache=cache) as daemon:
            assert_answers_right(daemon, model)


@pytest.mark.parametrize(
    ("how", "cause"), [("crash", "the compiler crashed"), ("hang", "did not finish within")]
)
def test_a_compiler_that_crashes_or_hangs_fails_one_model(tmp_path, how, cause):
    compiler = MeddledCompiler(tmp_path / "bin")
    options = {"programs": compiler.folder, "cache": tmp_path / "cache"}
    models = {
        name: {"path": save_marked(tmp_path / f"{name}.onnx", mark)}
        for name, mark in [("bad", 3), ("m", 2)]
    }
    with Daemon(models["m"]["path"], **options):
        pass  # so that the short time limit cannot hit the good model on a busy machine
    config = {"limits": {"compile_timeout": "500ms"}, "models": models}
    with compiler.misbehaving(how, "bad.onnx"), Daemon(config=config, **options) as daemon:
        assert cause in daemon.models["bad"]["error"]
        assert mark_of(daemon) == 2 and daemon.get("/v2/health/ready")["ready"]
        assert not daemon.children


@pytest.fixture
def start(tmp_path):
    models = {"wild": save_scripted(tmp_path), "m": {"path": save_marked(tmp_path / "m.onnx", 2)}}

    def no_core_dumps():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    options = {"cache": tmp_path / "cache", "preexec_fn": no_core_dumps}
    return lambda **limits: Daemon(config={"models": models, "limits": limits}, **options)


def crash(start, mishap):
    with start(run_timeout="200ms" if mishap == HANG else "1h") as daemon:
        assert daemon.models["wild"]["state"] == "READY"
        with send(daemon, raw_inference("wild", order(mishap))):
            daemon.expected_code = daemon.process.wait(60)
        assert daemon.expected_code != 0
        assert mishap != HANG or "limits.run_timeout" in daemon.log


def test_a_model_in_two_crashes_is_set_aside_until_someone_acts(start, tmp_path):
    crash(start, SEGFAULT)
    crash(start, ABORT)
    for _ in range(2):
        with start() as daemon:
            assert mark_of(daemon) == 2 and "SIGSEGV" in daemon.log
            with refusal(503, "set aside: it was running in 2 crashes"):
                daemon.infer("wild", order(0))
    with start() as daemon:
        daemon.post("/v2/repository/models/wild/load")
        daemon.infer("wild", order(0))
    crash(start, OVERFLOW)
    crash(start, HANG)
    with start() as daemon:
        assert "set aside" in daemon.models["wild"]["error"]
        save_scripted(tmp_path)
        daemon.wait_for(lambda: daemon.models["wild"]["state"] == "READY", seconds=120)


def test_kills_and_crashes_with_a_clean_stop_between_set_nothing_aside(start):
    for _ in range(2):
        with start() as daemon, send(daemon, raw_inference("wild", order(HANG))):
            daemon.wait_for(lambda: daemon.models["wild"]["in_progress"])
            daemon.kill()
        crash(start, SEGFAULT)
        with start() as daemon:
            assert daemon.models["wild"]["state"] == "READY"
