"""Queues, deadlines and limits: the excess is refused at once, and nobody else is harmed."""

import gzip
import json
import resource
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.daemon import IS_SANITIZED, Daemon, encode_inference, refusal, run
from tests.support.service import (
    ONES,
    cpu_seconds,
    mark_of,
    order,
    raw_inference,
    raw_json_inference,
    receive,
    save_marked,
    save_scripted,
    save_wide,
    send,
)

ROUTE = "/v2/models/m/infer"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "m": {"path": save_marked(folder / "m.onnx", 2)},
        "slow": save_scripted(folder),
        "urgent": {"path": folder / "m.onnx", "priority": 1},
        "wide": {"path": save_wide(folder / "wide.onnx", 2000000)},
    }


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def start(models, cache):
    with ExitStack() as stack:
        yield lambda **limits: stack.enter_context(
            Daemon(config={"models": models, "limits": limits}, cache=cache)
        )


def in_progress(daemon, model="slow"):
    return daemon.models[model]["in_progress"]


def keep_busy(daemon, requests=100):
    """Queues some seconds of work, which closing the connections calls off."""
    stack = ExitStack()
    for _ in range(requests):
        stack.enter_context(send(daemon, raw_inference("slow", order(50))))
    daemon.wait_for(lambda: in_progress(daemon) + daemon.models["slow"]["requests"] >= requests)
    return stack


def test_a_full_queue_gives_503_for_that_model_only(start):
    daemon = start(max_queue=2)
    connections = [send(daemon, raw_inference("slow", order(200))) for _ in range(30)]
    assert mark_of(daemon) == 2
    replies = [receive(connection) for connection in connections]
    assert replies.count((200, None)) >= 3
    refused = [error for status, error in replies if status == 503]
    assert refused and all("limits.max_queue is 2" in error for error in refused)
    assert daemon.metric('tensord_requests_total{model="slow",code="503"}') == len(refused)
    # The refused body was skipped, so the connection is good for another request.
    connections[-1].sendall(raw_inference("m", ONES))
    assert receive(connections[-1]) == (200, None)


def test_priorities_and_deadlines_pass_a_long_queue(start):
    daemon = start()
    with keep_busy(daemon):
        assert mark_of(daemon, "urgent") == 2
        assert daemon.infer("m", ONES, priority=99)["sum"][0] == 2
        with refusal(503, "timeout expired"):
            daemon.infer("slow", order(0), timeout=20_000)
        assert in_progress(daemon) > 1
    daemon.wait_for(lambda: in_progress(daemon) == 0)
    assert daemon.metric('tensord_requests_total{model="slow",code="200"}') < 99


def test_a_request_waits_no_longer_than_the_limit(start):
    daemon = start(request_timeout="100ms")
    connections = [send(daemon, raw_inference("slow", order(50))) for _ in range(100)]
    status, error = receive(connections[-1])
    assert status == 503 and "timeout expired" in error


def test_slow_and_vanished_clients_harm_nobody(start):
    daemon = start(request_timeout="1s")
    request = raw_inference("m", ONES)
    stalled = [send(daemon, request[:cut]) for cut in [10, len(request) - 1]]
    deaf = send(daemon, raw_inference("wide", ONES) * 3)
    for cut in [0, 10, len(request) - 1, len(request)]:
        send(daemon, request[:cut]).close()
    assert mark_of(daemon) == 2
    for connection in stalled:
        status, error = receive(connection)
        assert status == 408 and "limits.request_timeout" in error
        connection.close()
    daemon.wait_for(lambda: daemon.get("/status")["connections"] == 1, seconds=60)
    assert daemon.models["wide"]["requests"] == 1
    deaf.close()


def test_a_trickle_does_not_outlast_the_deadline(start):
    connection = send(start(request_timeout="300ms"), b"GET /status HTTP/1.1\r\nX: ")
    for _ in range(10):
        connection.sendall(b"x")
        time.sleep(0.1)
    connection.sendall(b"\r\n\r\n")
    assert receive(connection)[0] == 408


def test_connections_are_limited_and_idle_ones_make_way(start):
    daemon = start(max_connections=8)
    held = [send(daemon, raw_inference("wide", ONES)) for _ in range(7)]  # never read
    daemon.wait_for(lambda: daemon.models["wide"]["requests"] == 7)
    time.sleep(1.1)
    held.append(send(daemon, raw_inference("wide", ONES)))
    held[-1].recv(1, socket.MSG_PEEK)
    assert daemon.connection.sock.recv(1) == b""
    status, error = receive(send(daemon, raw_inference("m", ONES)))
    assert status == 503 and "limits.max_connections" in error
    assert [receive(connection) for connection in held] == [(200, None)] * 8


def test_more_clients_than_descriptors_are_all_answered(models, cache):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))

    with Daemon(config={"models": models}, cache=cache, preexec_fn=few_files) as daemon:
        statuses = set()
        for connection in [send(daemon, raw_inference("m", ONES)) for _ in range(300)]:
            with connection:
                statuses.add(receive(connection)[0])
        assert statuses == {200, 503}
        daemon.connection.close()


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (f"POST {ROUTE} HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n", 413, "limits.max_request"),
        (f"POST {ROUTE} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n300000\r\n" + "x" * (3 << 20),
         413, "limits.max_request"),
        ("POST /reload HTTP/1.1\r\nContent-Length: 1500000\r\n\r\n", 413, "this route takes"),
        ("GET /status HTTP/1.1\r\nX: " + "x" * 100_000, 431, "headers are larger"),
        (f"POST {ROUTE} HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "HTTP"),
        ("POST /x HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n", 404, "route"),
        (f"POST {ROUTE} HTTP/1.1\r\nContent-Encoding: br\r\n\r\n", 501, "gzip or deflate"),
        ("\x16\x03\x01", 400, "malformed HTTP"),
    ],
    ids=lambda value: str(value)[:12],
)  # fmt: skip
def test_a_refusal_does_not_wait_for_the_body(start, data, status, cause):
    daemon = start(max_request="2MiB")
    with send(daemon, data.encode()) as connection:
        got, error = receive(connection)
    assert got == status and cause in error
    assert mark_of(daemon) == 2


def test_compressed_bodies_are_limited_as_they_grow(start):
    daemon = start(max_request="1MiB")
    parts, lengths = encode_inference(ONES)
    del lengths["Content-Length"]
    body = b"".join(parts)
    joined = gzip.compress(body[:9]) + gzip.compress(body[9:])
    for name, data in [("deflate", zlib.compress(body)), ("gzip", joined)]:
        reply = daemon.request("POST", ROUTE, data, lengths | {"Content-Encoding": name})[1]
        assert np.frombuffer(reply[-4:], np.float32) == 2
    with refusal(413, "limits.max_request"):
        daemon.request("POST", ROUTE, gzip.compress(bytes(2 << 20)), {"Content-Encoding": "gzip"})
    with refusal(400, "truncated"):
        daemon.request("POST", ROUTE, joined[:-9], {"Content-Encoding": "gzip"})


def test_bodies_in_progress_share_one_budget(start):
    daemon = start(max_request="1MiB", max_buffered="1MiB")
    head = f"POST {ROUTE} HTTP/1.1\r\nContent-Length: 900000\r\n\r\n".encode()
    half = bytes(1 << 19)
    with send(daemon, head), send(daemon, head + half), send(daemon, head + half):
        daemon.wait_for(lambda: daemon.metric("tensord_buffered_bytes") == 2 * len(half))
        with refusal(503, "limits.max_buffered"):
            daemon.request("POST", ROUTE, bytes(900_000))
        assert mark_of(daemon) == 2
    daemon.wait_for(lambda: daemon.metric("tensord_buffered_bytes") == 0)


def test_replies_that_nobody_reads_count_against_that_budget(start):
    daemon = start(max_request="1MiB", max_buffered="1MiB")
    with send(daemon, raw_inference("wide", ONES)) as deaf:
        deaf.recv(1, socket.MSG_PEEK)
        with refusal(503, "limits.max_buffered"):
            daemon.infer("wide", ONES)
        assert mark_of(daemon) == 2
        assert receive(deaf) == (200, None)
    assert daemon.infer("wide", ONES)["y"].all()


def test_a_slow_reader_loses_its_reply_only_when_the_room_is_wanted(start):
    daemon = start(max_request="1MiB", max_buffered="1MiB", request_timeout="500ms")
    with send(daemon, raw_inference("wide", ONES)) as slow:
        for _ in range(8):
            assert slow.recv(2 << 20)
            time.sleep(0.1)
        assert daemon.metric("tensord_buffered_bytes") > 30e6
        assert daemon.infer("wide", ONES)["y"].all()
        assert sum(map(len, iter(lambda: slow.recv(1 << 20), b""))) < 8e6


def test_a_reply_counts_with_its_text(start):
    daemon = start()
    with send(daemon, raw_json_inference("wide", [100] * 4)) as deaf:
        deaf.recv(1, socket.MSG_PEEK)
        assert daemon.metric("tensord_buffered_bytes") > 8_000_000 * (4 + len("100,"))


def test_tensors_and_nesting_are_limited(start):
    daemon = start(max_tensor="1MiB")
    with refusal(400, 'output "y": its shape [2000000, 4] takes more than limits.max_tensor'):
        daemon.infer("wide", ONES)
    x = {"name": "x", "datatype": "FP32", "shape": [2**40, 2**40], "data": [1]}
    with refusal(400, "too large"):
        daemon.post(ROUTE, {"inputs": [x]})
    with refusal(400, "nested more than 100 deep"):
        daemon.post(ROUTE, json.dumps({"inputs": [x]}).replace("[1]", "[" * 200 + "]" * 200))


@pytest.mark.parametrize("count", [5000, pytest.param(200_000, marks=pytest.mark.long)])
def test_no_request_is_lost_among_64_connections(start, count):
    daemon = start()
    options = ["--clients", 64, "--requests", count, "--json"]
    report = json.loads(run("tensorctl", "--socket", daemon.socket, "bench", "m", *options).stdout)
    assert (report["requests"], report["refused"]) == (count, 0)
    assert daemon.metric('tensord_requests_total{model="m",code="200"}') >= count


def test_each_of_64_connections_gets_its_own_answers(start):
    daemon, each = start(), 20
    with ExitStack() as stack:
        clients = [stack.enter_context(daemon.client()) for _ in range(32)]
        clients += [stack.enter_context(daemon.tcp_client()) for _ in range(32)]

        def ask(index):
            for number in range(index * each, (index + 1) * each):
                x = np.full(4, number, np.float32)
                assert clients[index].infer("m", {"x": x})["sum"][0] == number + 1

        with ThreadPoolExecutor(64) as pool:
            list(pool.map(ask, range(64)))
    assert daemon.metric('tensord_requests_total{model="m",code="200"}') == 64 * each


def test_a_stop_finishes_the_requests_that_have_begun(start):
    daemon = start()
    request = raw_inference("m", ONES)
    queued = [send(daemon, raw_inference("slow", order(50))) for _ in range(3)]
    arriving = send(daemon, request[:20])
    daemon.process.terminate()
    daemon.wait_for(lambda: not daemon.socket.exists())
    arriving.sendall(request[20:])
    assert [receive(connection) for connection in [*queued, arriving]] == [(200, None)] * 4
    assert daemon.process.wait(60) == 0


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer has threads of its own")
def test_an_idle_daemon_sleeps(start):
    daemon = start()
    daemon.infer("wide", ONES)
    time.sleep(0.5)
    before = cpu_seconds(daemon)
    time.sleep(1)
    assert cpu_seconds(daemon) - before < 0.01
