"""Where a daemon keeps versions: whose they are, what it writes, and what the disk may do."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import BIN, IS_SANITIZED, Client, Daemon, UnixConnection, refusal, run
from tests.support.service import MeddledCompiler, mark_of, save_marked, send
from tests.support.updates import (
    AS_A_SERVICE,
    Disk,
    Installation,
    push,
    roll_back,
    unpush,
)


def two_installations(folder):
    pair = [Installation(folder / name, folder / "cache", folder / "state") for name in "ab"]
    for board in pair:
        save_marked(board.model, 2)
    return pair


def test_daemons_that_share_their_folders_keep_their_own_pushes(tmp_path, versions):
    a, b = two_installations(tmp_path)
    with a.start() as first:
        push(first, versions.bundle(3))
    with b.start() as second, a.start() as first:
        assert mark_of(second) == 2
        push(second, versions.bundle(4), "added")
        with refusal(404, "no bundle"):
            unpush(second)
        assert list(first.reload()["models"]) == ["m"]
    shutil.rmtree(a.cache)
    with a.start() as first, b.start() as second:
        assert (mark_of(first), mark_of(second), mark_of(second, "added")) == (3, 2, 4)


@pytest.fixture
def sockets():
    with tempfile.TemporaryDirectory() as folder:  # whose path is short
        yield Path(folder) / "a", Path(folder) / "b"


def test_daemons_that_share_their_config_do_too(board, versions, sockets):
    a, b = sockets
    with board.start(address=a) as first, board.start(address=b) as second:
        push(first, versions.bundle(3))
        push(second, versions.bundle(4))
    with board.start(address=b) as second, board.start(address=a) as first:
        assert (mark_of(first), mark_of(second)) == (3, 4)


def test_a_daemon_waits_for_the_folder_of_the_one_that_it_replaces(board, versions, sockets):
    with board.start(address=sockets[0]) as old:
        push(old, versions.bundle(3))
        with send(old, b"POST /reload HTTP/1.1\r\nContent-Length: 1\r\n\r\n"):  # holds it up
            old.get("/status")
            old.process.terminate()
            old.wait_for(lambda: not old.socket.exists())
            new = board.start(address=old.socket, wait=False)
        with new:
            new.reload()
            assert mark_of(new) == 3
        old.process.wait(60)


def test_a_twin_that_is_started_by_mistake_does_not_part_a_daemon_from_its_pushes(board, versions):
    alike = ["--socket", "off"]
    with board.start() as daemon:
        push(daemon, versions.bundle(3))
    with board.start(*alike, wait=False) as daemon, daemon.tcp_client() as client:
        client.get("/status")
        with board.start(*alike, wait=False) as twin, twin.tcp_client() as other:
            assert other.post("/reload")["state"] is None and mark_of(other) == 2
    with board.start(*alike, wait=False) as daemon, daemon.tcp_client() as client:
        client.post("/reload")
        assert mark_of(client) == 3


def test_pushes_follow_a_config_that_is_moved(board, versions):
    with board.start() as daemon:
        push(daemon, versions.bundle(3))
    board.config_path = board.config_path.rename(board.config_path.with_name("moved.yaml"))
    with board.start() as daemon:
        assert mark_of(daemon) == 3


def test_another_file_on_the_command_line_is_another_model(board, tmp_path):
    options = {"cache": board.cache, "state": board.state}
    with Daemon(board.model, **options):
        board.model.unlink()
    with Daemon(board.model, **options) as daemon:
        assert mark_of(daemon) == 2
    with Daemon(tmp_path / "typo" / "m.onnx", **options) as daemon:
        assert daemon.models["m"]["state"] == "UNAVAILABLE"
    assert not board.kept_files()


def push_as_released(folder, name, bundle):
    """0.1.0 named a bundle by its digest, as a description does."""
    for part in ["names", "bundles"]:
        (folder / "pushed" / part).mkdir(parents=True, exist_ok=True)
    fresh = folder / "pushed/bundles/fresh"
    fresh.write_bytes(bundle)
    digest = json.loads(run("tensorc", "--describe", "--json", fresh).stdout)["files"][0]["digest"]
    fresh.rename(fresh.with_name(digest))
    (folder / "pushed/names" / name).symlink_to(f"../bundles/{digest}")


def test_the_pushes_of_a_release_go_to_each_daemon_that_served_them(tmp_path, versions):
    a, b = two_installations(tmp_path)
    push_as_released(a.cache, "m", versions.bundle(3))
    push_as_released(a.cache, "added", versions.bundle(4))
    (a.cache / "pushed/bundles" / ("0" * 32 + ".1-0-1.tmp")).touch()
    b.configure(shapes=[{"x": [6]}])  # which the release did not hold against a push
    with a.start() as first, b.start() as second:
        assert [mark_of(d, name) for d in (first, second) for name in ("m", "added")] == [3, 4] * 2
        assert first.models["m"]["source"] == "push" and "shapes" in second.models["m"]["error"]
        assert second.models["added"]["path"].startswith(str(b.state))
        unpush(first, "added")
    assert [path.read_bytes() for path in a.cache.glob("pushed/*/*")] == [versions.bundle(3)] * 2
    shutil.rmtree(a.cache)
    with a.start() as first, b.start() as second:
        assert (list(first.models), mark_of(first), mark_of(second, "added")) == (["m"], 3, 4)


def test_the_service_takes_over_a_bundle_that_the_release_made(board, tmp_path, test_data):
    bundle = (test_data / "released/603406f/counts.bundle").read_bytes()
    push_as_released(tmp_path / "lib", "counts", bundle)
    with board.start(env={"STATE_DIRECTORY": str(tmp_path / "lib")}) as daemon:
        assert daemon.get("/status")["state"].startswith(str(tmp_path / "lib"))
        assert daemon.models["counts"]["source"] == "push"
    assert bundle in [path.read_bytes() for path in tmp_path.glob("lib/daemons/*/files/*")]


def test_what_a_kill_leaves_is_removed_at_the_next_start(board, versions):
    with board.start() as daemon:
        push(daemon, versions.bundle(3))
        daemon.kill()
    before = sorted(board.state.rglob("*"))
    files = board.kept_files()[0].parent
    for name in ["0" * 32, "0" * 32 + ".7-0-1.tmp", "../models/m.json.7-1-1.tmp", "../a.tmp"]:
        (files / name).write_text("half")
    with board.start():
        assert sorted(board.state.rglob("*")) == before


def test_only_what_is_new_is_written_and_three_versions_are_kept(board, versions):
    def stamps():
        kept = [*board.kept_files(), *board.state.glob("**/models/*")]
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in kept}

    board.configure({"models": {name: {"path": board.model} for name in "mn"}})
    with board.start():
        before = stamps()
    with board.start() as daemon:
        daemon.reload()
        board.model.write_text("half")
        daemon.reload()
        assert stamps() == before and len(board.kept_files()) == 1
        for mark in range(3, 7):
            save_marked(board.model, mark)
            daemon.reload()
    kept = {path.read_bytes() for path in board.kept_files()}
    assert kept == {versions.onnx(mark) for mark in (4, 5, 6)}


def test_a_first_version_is_copied_while_it_compiles_and_an_update_once_it_passes(tmp_path):
    board, compiler = Installation(tmp_path, tmp_path / "cache"), MeddledCompiler(tmp_path / "bin")
    first = save_marked(board.model, 2, length="N").read_bytes()
    hang = compiler.folder / "hang"
    hang.write_text("--only-general")
    with board.start(programs=compiler.folder, wait=False) as daemon:
        daemon.wait_for(lambda: [p for p in board.kept_files() if not p.suffix], seconds=120)
        assert daemon.models["m"]["state"] == "LOADING"
        hang.unlink()
        daemon.reload()
        with compiler.misbehaving("hang", "--only-general"):
            calls = compiler.calls("--only-general")
            save_marked(board.model, 3, length="N")
            daemon.wait_for(lambda: compiler.calls("--only-general") > calls, seconds=120)
            assert [path.read_bytes() for path in board.kept_files()] == [first]


@pytest.mark.skipif(IS_SANITIZED, reason="LeakSanitizer does not run under strace")
def test_a_file_is_on_the_disk_before_its_name_and_that_before_its_record(board, tmp_path):
    calls = "trace=fsync,rename,renameat,renameat2"
    wrapper = ["strace", "-fyqqD", "-e", calls, "-e", "signal=none", "-o", tmp_path / "calls"]
    with board.start(wrapper=wrapper):
        pass
    pattern = r"(fsync|rename)\w*\(.*?/(files|models)(/?)"
    steps = re.findall(pattern, (tmp_path / "calls").read_text())
    assert [" ".join(step).strip() for step in steps] == [
        *("fsync files /", "rename files /", "fsync files"),
        *("fsync models /", "rename models /", "fsync models"),
    ]


@pytest.fixture
def disk(board, tmp_path):
    with Disk(tmp_path / "disk", "2m") as disk:
        board.state = disk.path
        yield disk


def test_on_a_full_disk_an_update_serves_and_is_kept_later_but_a_push_fails(board, disk, versions):
    with board.start(wrapper=disk.wrapper) as daemon:
        next(disk.outside.glob("**/reserve")).unlink()
        disk.fill()
        with refusal(400, "No space left"):
            push(daemon, versions.bundle(4))
        save_marked(board.model, 3)
        assert "No space left" in daemon.reload()["models"]["m"]["store_error"]
        assert mark_of(daemon) == 3 and daemon.metric('tensord_model_store_error{model="m"}') == 1
        assert "No space left" in roll_back(daemon)["store_error"] and mark_of(daemon) == 2
        disk.make_space()
        daemon.wait_for(lambda: daemon.models["m"]["store_error"] is None, seconds=120)
        daemon.kill()
    with board.start(wrapper=disk.wrapper) as daemon:
        assert (mark_of(daemon), daemon.models["m"]["source"]) == (2, "rollback")


def test_a_rollback_and_an_unpush_are_written_down_on_a_full_disk(board, disk, versions):
    with board.start(wrapper=disk.wrapper) as daemon:
        for mark in [3, 4]:
            push(daemon, versions.bundle(mark))
        disk.fill()
        assert roll_back(daemon)["store_error"] is None
        daemon.kill()
    with board.start(wrapper=disk.wrapper) as daemon:
        assert (mark_of(daemon), daemon.models["m"]["source"]) == (3, "rollback")
        disk.fill()
        unpush(daemon)
        assert mark_of(daemon) == 2


def test_older_versions_make_room_for_a_new_one(board, disk):
    with board.start(wrapper=disk.wrapper) as daemon:
        for mark in range(3, 7):
            save_marked(board.model, mark, width=100_000)  # two fit
            assert daemon.reload()["models"]["m"]["store_error"] is None
        roll_back(daemon)
        assert mark_of(daemon) == 5 and "keeps fewer earlier versions" in daemon.log


def test_a_releases_push_serves_even_if_it_cannot_be_copied(board, disk, versions, tmp_path):
    board.cache = tmp_path / "cache"
    push_as_released(board.cache, "m", versions.bundle(3))
    disk.fill()
    with board.start(wrapper=disk.wrapper) as daemon:
        assert mark_of(daemon) == 3 and "No space left" in daemon.models["m"]["store_error"]


def test_a_disk_that_has_become_read_only_still_gives_what_it_has(board, disk, versions):
    with board.start(wrapper=disk.wrapper) as daemon:
        push(daemon, versions.bundle(3), "added")
    disk.remount("ro")
    board.model.unlink()
    board.config_path.unlink()
    with board.start(wrapper=disk.wrapper, env=AS_A_SERVICE) as daemon:
        assert (mark_of(daemon), mark_of(daemon, "added")) == (2, 3)
        with refusal(500, "Read-only"):
            push(daemon, versions.bundle(4))


def test_a_service_goes_back_to_the_address_that_worked(board, sockets):
    env = os.environ | {"STATE_DIRECTORY": str(board.state)}
    command = [BIN / "tensord", "--config", board.config_path, "--cache-dir", board.cache]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for http in ["off", f"127.0.0.1:{taken.getsockname()[1]}"]:
            board.configure({"listen": {"http": http, "socket": sockets[0]}})
            with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
                try:
                    assert any("is ready" in line for line in process.stderr)
                    with Client(UnixConnection(sockets[0])) as client:
                        error = client.get("/status")["config_error"]
                finally:
                    process.terminate()
    assert "Address already in use" in error


def test_with_the_folder_off_nothing_is_kept(board, versions):
    with board.start("--state-dir", "off") as daemon:
        assert mark_of(daemon) == 2 and daemon.models["m"]["store_error"] is None
        with refusal(400, "--state-dir is off"):
            push(daemon, versions.bundle(3))
    assert not board.state.exists()
