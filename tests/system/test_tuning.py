"""tensorc --tune, and the records that it leaves for later compiles and for the daemon."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.daemon import BIN, Daemon, relative_error, run
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.mounts import in_its_own_mounts

INPUTS = {"x": random_tensor(1, 32, 14, 14)}
# One sum at a time leaves most of any processor idle.
SLOW = {"vectors": 1, "rows": 1}
FIRST_SAVE_SECONDS = 2


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = "net (float[1, 32, 14, 14] x) => (float[1, 48, 14, 14] y) { y = Conv(x, w) }"
    return save_model(
        tmp_path_factory.mktemp("model") / "net.onnx", text, w=random_tensor(48, 32, 1, 1)
    )


@pytest.fixture(scope="module")
def workload(model, tmp_path_factory):
    """The name under which the model's one tunable kernel is recorded."""
    cache = tmp_path_factory.mktemp("cache")
    run("tensorc", model, "--tune", "0.01", "--cache-dir", cache, "--emit", "graph")
    (record,) = json.loads((cache / "tuning.json").read_text())["records"]
    return record["workload"]


def write_records(folder, workload, knobs, **changes):
    records = [{"workload": workload, "knobs": knobs}]
    folder.mkdir(exist_ok=True)
    contents = {"format": "tensord-tuning", "version": 1, "records": records} | changes
    (folder / "tuning.json").write_text(json.dumps(contents))


def loops(model, *options):
    return run("tensorc", model, "--emit", "loops", *options).stdout


def assert_right(daemon, model):
    want = onnxruntime_outputs(model, INPUTS)["y"]
    assert relative_error(daemon.infer(model.stem, INPUTS)["y"], want) < 1e-5


def test_tuning_checks_candidates_and_keeps_other_records(model, tmp_path):
    cache = tmp_path / "cache"
    foreign = {"workload": "another board's", "knobs": {"rows": 3}}
    write_records(cache, **foreign)
    result = run(
        "tensorc", model, "--tune", "1", "--cache-dir", cache, "-o", tmp_path / "net.bundle"
    )
    assert re.search(r"tried [1-9]\d* candidates and improved [01] of 1 kernels", result.stderr)
    assert "rejected" not in result.stderr
    assert foreign in json.loads((cache / "tuning.json").read_text())["records"]
    with Daemon(tmp_path / "net.bundle") as daemon:
        assert_right(daemon, model)


def test_the_daemon_compiles_again_under_copied_records(model, workload, tmp_path):
    cache, other = tmp_path / "cache", tmp_path / "other"
    with Daemon(model, cache=cache) as daemon:
        assert_right(daemon, model)
    write_records(other, workload, SLOW)
    shutil.copy(other / "tuning.json", cache)
    assert loops(model, "--cache-dir", cache) != loops(model)
    with Daemon(model, cache=cache) as daemon:
        assert daemon.metric("tensord_kernels_compiled_total") >= 1
        assert_right(daemon, model)


@pytest.mark.parametrize("knobs", [{"rows": 0}, {"rows": 10**12, "blocks": -1}, {"no_such": 1}])
def test_settings_out_of_range_are_ignored(model, workload, tmp_path, knobs):
    write_records(tmp_path, workload, knobs)
    assert loops(model, "--cache-dir", tmp_path) == loops(model)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "its version is 2"),
        ({"format": "other"}, "not a file of tuning records"),
        ({"records": [{"workload": "w", "knobs": {"rows": "many"}}]}, '"rows" must be an integer'),
    ],
)
def test_unreadable_records_are_named_and_never_overwritten(
    model, workload, tmp_path, changes, cause
):
    write_records(tmp_path, workload, SLOW, **changes)
    before = (tmp_path / "tuning.json").read_bytes()
    compiled = run("tensorc", model, "--emit", "loops", "--cache-dir", tmp_path)
    assert cause in compiled.stderr and compiled.stdout == loops(model)
    tuned = run("tensorc", model, "--tune", "1", "--cache-dir", tmp_path, check=False)
    assert tuned.returncode == 1 and cause in tuned.stderr
    assert (tmp_path / "tuning.json").read_bytes() == before


def test_tuning_needs_the_machine_and_a_time(model, tmp_path):
    options = ["--cache-dir", tmp_path, "--target", "llvm -mtriple=riscv64-linux-gnu"]
    foreign = run("tensorc", model, "--tune", "1", *options, check=False)
    assert foreign.returncode == 1 and "tuning needs the target's machine" in foreign.stderr
    assert run("tensorc", model, "--tune", "soon", check=False).returncode == 2


def records_in(folder):
    records = json.loads((folder / "tuning.json").read_text())["records"]
    return {record["workload"]: record["knobs"] for record in records}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def long_search(model, folder):
    """It has read the records, and catches signals, by the time that the block begins."""

    def catches_signals():
        with open(f"/proc/{search.pid}/status") as status:
            caught = int(re.search(r"SigCgt:\s*(\w+)", status.read())[1], 16)
        return caught >> (signal.SIGTERM - 1) & 1

    options = ["--tune", "600", "--cache-dir", folder, "-o", folder / "net.bundle"]
    with subprocess.Popen(
        [BIN / "tensorc", model, *options], stderr=subprocess.PIPE, text=True
    ) as search:
        try:
            wait_until(catches_signals)
            yield search
        finally:
            search.kill()


def test_an_interrupted_search_keeps_its_winners(workload, tmp_path):
    def written_at():
        return (tmp_path / "tuning.json").stat().st_mtime_ns

    # So large that the candidates last well beyond the first save.
    text = "net (float[1, 32, 224, 224] x) => (float[1, 48, 224, 224] y) { y = Conv(x, w) }"
    model = save_model(tmp_path / "net.onnx", text, w=random_tensor(48, 32, 1, 1))
    workload = workload.replace("14, 14", "224, 224")
    write_records(tmp_path, workload, SLOW)
    with long_search(model, tmp_path) as search:
        at_first = written_at()
        search.send_signal(signal.SIGSTOP)
        time.sleep(FIRST_SAVE_SECONDS)
        search.send_signal(signal.SIGCONT)
        wait_until(lambda: written_at() != at_first)  # what SIGKILL would leave
        midway = written_at()
        search.send_signal(signal.SIGTERM)
        assert search.wait(300) == 1
        improved = re.search(r"improved ([01]) of 1 kernels", search.stderr.read())[1] == "1"
    assert written_at() != midway and not (tmp_path / "net.bundle").exists()
    # Whether a candidate beats even SLOW is up to the machine.
    assert (records_in(tmp_path)[workload] != SLOW) == improved


def test_a_search_merges_with_what_another_has_saved_meanwhile(model, workload, tmp_path):
    text = "net (float[8, 32] x) => (float[8, 48] y) { y = MatMul(x, w) }"
    other = save_model(tmp_path / "other.onnx", text, w=random_tensor(32, 48))
    with long_search(model, tmp_path) as search:
        search.send_signal(signal.SIGSTOP)
        run("tensorc", other, "--tune", "0.01", "--cache-dir", tmp_path, "--emit", "graph")
        theirs = records_in(tmp_path)
        search.send_signal(signal.SIGTERM)
        search.send_signal(signal.SIGCONT)
        assert search.wait(300) == 1 and "interrupted" in search.stderr.read()
    ours = records_in(tmp_path)
    assert ours.pop(workload) is not None and len(ours) == 1 and ours.items() <= theirs.items()


@pytest.mark.parametrize("place", ["var/tensord", "named", "home/tensord"])
def test_records_go_where_the_daemon_looks(model, workload, tmp_path, place):
    """The service's usual folder, the one that its config names, and that of the user's daemon."""
    for name in ("etc/tensord", "var", "home"):
        (tmp_path / name).mkdir(parents=True)
    config = {"cache": {"dir": str(tmp_path / place)}} if place == "named" else {"models": {}}
    (tmp_path / "etc/tensord/tensord.yaml").write_text(json.dumps(config))
    wrapper = in_its_own_mounts(
        f"cp /etc/ld.so.cache {tmp_path}/etc",
        f"mount --bind {tmp_path}/var /var/cache",
        f"mount --bind {tmp_path}/etc /etc",
    )
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "home"),
        "XDG_RUNTIME_DIR": str(tmp_path),
    }
    with socket.socket(socket.AF_UNIX) as own_daemon:
        own_daemon.bind(str(tmp_path / "tensord.sock"))
        if place == "home/tensord":
            own_daemon.listen()
        command = [*wrapper, BIN / "tensorc", model, "--tune", "0.01", "--emit", "loops"]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    assert list(tmp_path.rglob("tuning.json")) == [tmp_path / place / "tuning.json"]
    assert workload in records_in(tmp_path / place)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_root_records_belongs_to_the_folders_owner(model, tmp_path):
    os.chown(tmp_path, 12345, 12346)
    run("tensorc", model, "--tune", "0.01", "--cache-dir", tmp_path, "--emit", "graph", umask=0o077)
    info = (tmp_path / "tuning.json").stat()
    assert (info.st_uid, info.st_gid) == (12345, 12346)
