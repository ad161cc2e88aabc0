"""What whoever is on call has to go by: the log, the counts of refusals, and readiness."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.daemon import (
    BIN,
    ROOT,
    Client,
    Daemon,
    RequestError,
    UnixConnection,
    refusal,
    run,
)
from tests.support.models import save_model

X = {"x": np.float32([1, 2, 4, 3])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("on-call")


@pytest.fixture(scope="module")
def model(folder):
    return save_model(folder / "m.onnx", "g (float[4] x) => (float[4] y) { y = Add(x, x) }")


@pytest.fixture
def serve(folder, model):
    return lambda **config: Daemon(model, config=config, cache=folder / "cache")


def test_lines_start_with_the_time(serve):
    with serve() as daemon:
        for line in daemon.log.splitlines():
            stamp, rest = line.split(" ", 1)
            assert abs((datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()) < 600
            assert rest.startswith("tensord: ")


def test_the_level_follows_the_config(serve):
    def lines_at(level):
        daemon.reload({"log_level": level})
        start = len(daemon.log)
        daemon.post("/v2/repository/models/m/unload")
        daemon.post("/v2/repository/models/m/load")
        with refusal(404, "no route"):
            daemon.get("/absent")
        signs = ["warning: refused", "is unloaded", "debug: answered"]
        return [sign in daemon.log[start:] for sign in signs]

    with serve() as daemon:
        for count, level in enumerate(["error", "warning", "info", "debug"]):
            assert lines_at(level) == [index < count for index in range(3)]
        with refusal(400, '"loud" is not error, warning, info or debug'):
            daemon.reload({"log_level": "loud"})


def test_a_flood_of_refusals_is_counted_and_hides_no_other(serve, folder):
    (folder / "token").write_text("right")
    with serve(listen={"token_file": folder / "token"}) as daemon, daemon.tcp_client() as client:
        assert daemon.metric('tensord_refusals_total{code="401"}') == 0
        start = time.monotonic()
        for _ in range(200):
            with refusal(401, "token"):
                client.request(
                    "GET", "/status?key=secret", None, {"Authorization": "Bearer secret"}
                )
        with refusal(404, "no route"):
            daemon.get("/absent?key=secret")
        assert daemon.metric('tensord_refusals_total{code="401"}') == 200
        client.connection.close()
        daemon.stop()
        lines = daemon.log.count("warning: refused 127.0.0.1: 401 for GET /status: ")
        more = [int(count) for count in re.findall(r"refused (\d+) more with 401", daemon.log)]
        periods = 1 + (time.monotonic() - start) // 10
        assert 5 <= lines <= 5 * periods and lines + sum(more) == 200
        assert f"refused process {os.getpid()}: 404 for GET /absent: there is no" in daemon.log
        assert "secret" not in daemon.log


@pytest.mark.parametrize(
    ("name", "logged"),
    [
        ("a%0Aforged%1B[2J", r'"a\x0aforged\x1b[2J"'),
        ("%25n%25s%C3%A9", '"%n%sé"'),
        ("%C2%9B%FF%E2%80%A8", r'"\xc2\x9b\xff\xe2\x80\xa8"'),
        ("n" * 50000, "nnn..."),
    ],
    ids=["ASCII controls", "formats", "other controls", "long"],
)
def test_a_refused_name_stays_text(serve, name, logged):
    with serve() as daemon:
        start = daemon.log_path.stat().st_size
        with refusal(404, "unknown model"):
            daemon.get(f"/v2/models/{name}")
        (line,) = daemon.log_path.read_bytes()[start:].decode().splitlines()
        assert logged in line and len(line) < 1200


def a_pipe():
    return os.pipe()


def a_socket():
    return [end.detach() for end in socket.socketpair()]


def a_terminal():
    return os.openpty()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while True:
        with suppress(OSError, RequestError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Unread:
    """A daemon whose log nobody reads, after so many requests that it has had to drop lines."""

    def __init__(self, folder, model, channel):
        self.socket = folder / "sock"
        (folder / "config").write_text("log_level: debug")
        self.reader, writer = channel()
        options = ["--config", folder / "config", "--socket", self.socket, "--http", "off"]
        command = [BIN / "tensord", model, *options, "--cache-dir", folder / "cache"]
        self.process = subprocess.Popen(command, stderr=writer)
        os.close(writer)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.reader)

    def client(self):
        connection = UnixConnection(self.socket)
        connection.timeout = 60
        return Client(connection)

    def is_ready(self):
        with self.client() as client:
            return client.get("/v2/health/ready")

    def dropped(self):
        with self.client() as client:
            text = client.request("GET", "/metrics")[1].decode()
        return int(re.search(r"^tensord_log_lines_dropped_total (\d+)", text, re.MULTILINE)[1])

    def flood(self):
        wait_until(self.is_ready)
        with self.client() as client:
            for _ in range(1000):
                with refusal(404, "no route"):
                    client.get("/" + "x" * 600)


@pytest.mark.parametrize("channel", [a_pipe, a_socket, a_terminal])
def test_a_stalled_reader_blocks_nothing_and_is_told_what_it_missed(tmp_path, model, channel):
    def read_all():
        with suppress(OSError):  # a terminal ends like this
            while chunk := os.read(daemon.reader, 1 << 16):
                log.extend(chunk)

    log = bytearray()
    with Unread(tmp_path, model, channel) as daemon:
        daemon.flood()
        with daemon.client() as client:
            assert client.infer("m", X)["y"].tolist() == [2, 4, 8, 6]
        assert daemon.dropped() > 0
        reader = threading.Thread(target=read_all)
        reader.start()
        wait_until(lambda: b"were dropped" in log)
        dropped = daemon.dropped()
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0
        reader.join()
    assert sum(map(int, re.findall(rb"warning: (\d+) lines? w\w+ dropped", log))) == dropped
    assert log.count(b"404 for GET /xxx") + dropped >= 1000 and b"tensord: stopping" in log


def test_a_stalled_reader_holds_up_neither_a_compiler_that_warns_nor_the_end(tmp_path, model):
    with Unread(tmp_path, model, a_pipe) as daemon:
        daemon.flood()
        (tmp_path / "cache" / "tuning.json").write_text("tensorc warns of this")
        with daemon.client() as client:
            assert client.post("/reload")["models"]["m"]["version"] == "2"
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0


def test_strict_readiness_needs_every_model_that_was_not_unloaded(serve, folder):
    def is_ready():
        daemon.connection.request("GET", "/v2/health/ready")
        reply = daemon.connection.getresponse()
        reply.read()
        assert (reply.status == 200) == daemon.get("/status")["ready"]
        assert (reply.status == 200) == daemon.metric("tensord_ready")
        return reply.status == 200

    models = {"broken": {"path": folder / "absent.onnx"}}
    with serve(models=models) as daemon:
        assert is_ready()
        daemon.reload({"models": models, "listen": {"strict_readiness": True}})
        assert not is_ready()
        printed = run("tensorctl", "--socket", daemon.socket, "unload", "broken").stdout
        assert is_ready() and "  unloaded, at a client's request\n" in printed
        assert [daemon.models[name]["unloaded"] for name in ("broken", "m")] == [True, False]


def top_of(serve, folder, path, labels):
    """What tensorctl prints and warns of, and the protocol's best class of the first output."""
    (folder / "labels.txt").write_text(labels)
    np.save(folder / "x.npy", X["x"])
    with serve(models={"net": {"path": path, "labels": folder / "labels.txt"}}) as daemon:
        words = ["--socket", daemon.socket, "infer", "net", folder / "x.npy", "--top", 1]
        result = run("tensorctl", *words)
        request = {
            "inputs": [{"name": "x", "datatype": "FP32", "shape": [4], "data": X["x"].tolist()}],
            "outputs": [{"name": "y", "parameters": {"classification": 1}}],
        }
        [best] = daemon.post("/v2/models/net/infer", request)["outputs"][0]["data"]
    return result.stdout, re.findall("warning: there are (.*)", result.stderr), best


def test_top_labels_only_the_outputs_that_fit(serve, folder):
    text = """g (float[4] x) => (float[4] y, float[3] scores, float[2, 3] rows, float[2] pair) {
        y = Identity(x)
        scores = Gather(x, first)
        rows = Gather(x, both)
        pair = Gather(x, two)
    }"""
    indices = {"first": [0, 1, 2], "both": [[0, 1, 0], [1, 2, 3]], "two": [0, 1]}
    path = save_model(folder / "heads.onnx", text, **{k: np.int64(v) for k, v in indices.items()})
    printed, warnings, _ = top_of(serve, folder, path, "a\nb\nc\n")
    assert printed == "y:\n  2: 4\nscores:\n  2: 4  c\nrows:\n  4: 4  b\npair:\n  1: 2\n"
    assert warnings == [
        "3 labels for the 4 elements of y, so they are left off",
        "3 labels for the 2 elements of pair, so they are left off",
    ]


@pytest.mark.parametrize(
    ("labels", "shown", "warnings"),
    [
        ("a\nb\nc\nd\n\n", "  c", []),
        ("a\nb\nc\nd\ne\n", "  c", ["5 labels for the 4 elements of y, so it takes the first"]),
        ("a\nb\nc\n", "", ["3 labels for the 4 elements of y, so they are left off"]),
    ],
    ids=["a blank line", "one more", "one fewer"],
)
def test_the_protocol_keeps_labels_of_any_number(serve, folder, model, labels, shown, warnings):
    assert top_of(serve, folder, model, labels) == (
        f"y:\n  2: 8{shown}\n",
        warnings,
        "8.000000:2:c",
    )


def test_a_bundle_says_what_it_was_compiled_for(model, tmp_path):
    bundle = tmp_path / "m.bundle"
    run("tensorc", model, "--target", "llvm -mtriple=aarch64-linux-gnu", "-o", bundle)
    target = json.loads(run("tensorc", bundle, "--describe", "--json").stdout)["target"]
    assert "-mtriple=aarch64-linux-gnu" in target
    assert f"\ntarget: {target}\n" in run("tensorc", bundle, "--describe").stdout
    assert "target" not in run("tensorc", model, "--describe").stdout


def test_every_alert_watches_a_series_that_exists_from_the_start(serve):
    page = (ROOT / "docs/service.md").read_text()
    watched = set(re.findall(r"tensord_\w+(?:{.*?})?", page))
    with serve() as daemon:
        text = daemon.request("GET", "/metrics")[1].decode().replace('{model="m"}', "")
    assert watched and watched <= {line.split()[0] for line in text.splitlines()}


def test_what_needs_a_look_shows_in_the_metrics_and_in_tensorctl(tmp_path):
    def save(length):
        text = f"g (float[{length}] x) => (float[{length}] y) {{ y = Neg(x) }}"
        return save_model(tmp_path / "m.onnx", text)

    def ctl(*words):
        return run("tensorctl", "--socket", daemon.socket, *words).stdout

    def gauges():
        names = ['model_warning{model="m"}', 'model_hidden_change{model="m"}', "needs_restart"]
        return [daemon.metric(f"tensord_{name}") for name in names]

    run("tensorc", save(2), "-o", tmp_path / "m.bundle")
    config = {"listen": {"allow_push": True}, "models": {"m": {"path": save(3)}}}
    with Daemon(config=config) as daemon:
        assert gauges() == [0, 0, 0]
        ctl("push", "m", tmp_path / "m.bundle")
        assert gauges() == [1, 0, 0] and "  warning: " in ctl("status")
        path = save(4)
        daemon.reload(config | {"threads": 1})
        assert gauges()[1:] == [1, 1]
        printed = ctl("status", "m")
        assert f"  hides a change to {path}\n" in printed and "  source: push\n" in printed
