"""Long work gives way and can be ended, so no client or model holds up the others."""

import gzip
import itertools
import socket
import struct
import time
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal
from tests.support.service import (
    ANY_RANK,
    ONES,
    MeddledCompiler,
    has_reply,
    mark_of,
    order,
    raw_inference,
    raw_json_inference,
    receive,
    save_heavy,
    save_marked,
    save_scripted,
    save_wide,
    send,
    traffic,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("turns")


@pytest.fixture(scope="module")
def models(folder):
    return {
        "m": {"path": save_marked(folder / "m.onnx", 2)},
        "endless": {"path": save_heavy(folder / "endless.onnx", products=300, side=4096)},
        "heavy": {"path": save_heavy(folder / "heavy.onnx", products=20)},
        "wide": {"path": save_wide(folder / "wide.onnx", 5_000_000)},
        "slow": save_scripted(folder),
    }


@pytest.fixture
def start(models, folder):
    def started(*names, **limits):
        config = {"models": {name: models[name] for name in ["m", *names]}, "limits": limits}
        return stack.enter_context(Daemon(config=config, cache=folder / "cache"))

    with ExitStack() as stack:
        yield started


def await_requests(daemon, model, count):
    daemon.wait_for(lambda: daemon.models[model]["in_progress"] == count, seconds=20)


def answered(daemon, model):
    return daemon.metric(f'tensord_requests_total{{model="{model}",code="200"}}')


def test_others_are_served_during_a_long_run_which_ends_with_its_client(start):
    daemon = start("endless", "heavy")
    with send(daemon, raw_inference("endless", ONES)) as waiting:
        await_requests(daemon, "endless", 1)
        assert [mark_of(daemon) for _ in range(20)] == [2] * 20
        assert daemon.infer("heavy", ONES)["y"] == 1 / 1024
        assert not has_reply(waiting)
    await_requests(daemon, "endless", 0)
    assert answered(daemon, "endless") == 0


def test_runs_that_took_turns_are_right(start):
    daemon, ranks = start("heavy"), itertools.cycle([3, 2, 1])

    def ask(client):
        return client.infer("heavy", ONES, priority=next(ranks))["y"].item()

    with traffic(daemon, 3, ask) as answers, traffic(daemon, 1, mark_of, pause=0.001) as marks:
        daemon.wait_for(lambda: answers.total() >= 4)
    assert set(answers) == {1 / 1024} and set(marks) == {2}


def test_the_least_urgent_is_not_starved_but_its_timeout_holds(start):
    daemon = start("endless")
    with send(daemon, raw_inference("endless", ONES, priority=1)):
        await_requests(daemon, "endless", 1)
        assert mark_of(daemon) == 2
        with refusal(503, "timeout expired"):
            daemon.infer("endless", ONES, priority=1, timeout=50_000)


def test_a_timeout_does_not_end_a_run_that_has_begun(start):
    assert start("slow").infer("slow", order(600), timeout=300_000)


def test_a_model_is_swapped_while_a_more_urgent_one_is_busy(models, folder, tmp_path):
    own = {"m": {"path": save_marked(tmp_path / "m.onnx", 2)}}
    config = {"models": own | {"endless": models["endless"] | {"priority": 1}}}
    with Daemon(config=config, cache=folder / "cache") as daemon, ExitStack() as stack:
        busy = [stack.enter_context(send(daemon, raw_inference("endless", ONES))) for _ in range(2)]
        save_marked(tmp_path / "m.onnx", 3)
        daemon.reload()
        assert mark_of(daemon) == 3 and not any(map(has_reply, busy))


def test_a_run_that_passes_its_time_fails_alone(start):
    daemon = start("endless", "slow", run_timeout="200ms")
    for model, inputs in [("endless", ONES), ("slow", order(600))]:
        with refusal(503, "limits.run_timeout"):
            daemon.infer(model, inputs)
        assert mark_of(daemon) == 2


def connect_by_tcp(daemon, data):
    host, port = daemon.address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    connection.sendall(data)
    return connection


@pytest.mark.parametrize("how", ["close", "reset", "half-close first", "pipelined"])
def test_the_requests_of_tcp_clients_that_have_gone_do_not_run(start, how):
    daemon, request = start("endless"), raw_inference("endless", ONES)
    clients = [connect_by_tcp(daemon, request) for _ in range(3)]
    await_requests(daemon, "endless", 3)
    for client in clients:
        if how == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if how == "half-close first":
            client.shutdown(socket.SHUT_WR)
            client.recv(100)
        if how == "pipelined":
            client.sendall(request)
            time.sleep(0.05)
        client.close()
    await_requests(daemon, "endless", 0)
    assert answered(daemon, "endless") == 0


@pytest.mark.parametrize("connect", [send, connect_by_tcp])
def test_a_client_that_only_half_closes_gets_its_answer(start, connect):
    with connect(start("slow"), raw_inference("slow", order(400))) as client:
        client.shutdown(socket.SHUT_WR)
        assert b"".join(iter(lambda: client.recv(4096), b"")).startswith(b"HTTP/1.1 200 OK\r\n")


def test_large_json_holds_up_no_other_and_ends_with_its_client(start):
    daemon = start("wide")
    padded = raw_json_inference("m", id="x" * 20_000)  # too long for the event loop
    head, body = raw_json_inference("m").split(b"\r\n\r\n")
    with send(daemon, raw_json_inference("wide", [0.1] * 4)) as large:
        daemon.wait_for(lambda: daemon.get("/status")["memory_bytes"] > 81e6)
        with send(daemon, padded) as small:
            assert receive(small) == (200, None)
        route = head.split()[1].decode()
        daemon.request("POST", route, gzip.compress(body), {"Content-Encoding": "gzip"})
        assert not has_reply(large)
    await_requests(daemon, "wide", 0)
    assert answered(daemon, "wide") == 0


@pytest.fixture
def compiling(tmp_path):
    """A daemon whose only compiler hangs on a shape of "free", for one client."""
    compiler = MeddledCompiler(tmp_path / "bin")
    models = {
        "m": {"path": save_marked(tmp_path / "m.onnx", 2), "idle_unload": "50ms"},
        "free": {"path": save_marked(tmp_path / "free.onnx", 3, length=ANY_RANK)},
    }
    config = {"models": models, "limits": {"max_compile_jobs": 1}}
    with (
        Daemon(config=config, programs=compiler.folder) as daemon,
        compiler.misbehaving("hang", "x=77 "),
        send(daemon, raw_inference("free", {"x": np.ones(77, np.float32)})) as client,
    ):
        daemon.wait_for(lambda: compiler.calls("x=77 "))
        yield daemon, client


def test_a_return_from_idleness_waits_for_no_compiler(compiling):
    daemon, client = compiling
    daemon.wait_for(lambda: daemon.models["m"]["memory_bytes"] == 0)
    assert mark_of(daemon) == 2 and not has_reply(client)


def test_a_compile_that_nobody_waits_for_makes_way(compiling):
    daemon, client = compiling
    client.close()
    assert daemon.infer("free", ONES, timeout=60_000_000)["sum"][0] == 3


def test_unloading_a_model_ends_such_a_compile(compiling):
    daemon, client = compiling
    client.close()
    await_requests(daemon, "free", 0)
    assert daemon.children
    daemon.post("/v2/repository/models/free/unload")
    daemon.wait_for(lambda: not daemon.children, seconds=20)
