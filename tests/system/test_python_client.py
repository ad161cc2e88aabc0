"""The Python package, against the real daemon and against servers that misbehave."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clients.python import tensord
from tests.support.clients import LABELS, regions_of, scripted_server, serve
from tests.support.daemon import Daemon, run
from tests.support.models import DIGIT_SAMPLE, DIGITS, random_tensor

TOKEN = "a-token-for-the-tests"
ODD_NAME = "two words?#é"
X = random_tensor(2, 4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def daemon(folder):
    (folder / "token").write_text(TOKEN)
    models = ["twice", "mixed", "total", ODD_NAME]
    with serve(folder, *models, token_file="token", allow_push=True) as daemon:
        yield daemon


@pytest.fixture
def client(daemon):
    with tensord.Client(socket=daemon.socket) as client:
        yield client


@pytest.mark.parametrize("over_tcp", [False, True])
@pytest.mark.parametrize("count", [3, 300_001])
def test_outputs_are_right_aligned_and_writable(daemon, over_tcp, count):
    small, wide = np.arange(count).astype(np.int8), np.arange(count) / 7
    address = {"url": daemon.address, "token": TOKEN} if over_tcp else {"socket": daemon.socket}
    with tensord.Client(**address, timeout=600) as client:
        outputs = client.infer("mixed", {"small": small, "wide": wide})
    assert list(outputs) == ["same", "doubled"] and outputs.version == "1"
    assert_array_equal(outputs["same"], small, strict=True)
    assert_array_equal(outputs["doubled"], wide * 2, strict=True)
    assert outputs["doubled"].flags.aligned and outputs["doubled"].flags.writeable


@pytest.mark.parametrize(
    "x",
    [np.asfortranarray(X), X.astype(">f4"), X[::-1, ::-1], np.broadcast_to(X[0], (2, 4)), X[:0]],
)
def test_any_layout_of_an_input_gives_the_same(client, x):
    assert_array_equal(client.infer("twice", {"x": x})["y"], x * 2)


def test_outputs_can_be_chosen_and_placed(client):
    inputs = {"small": np.int8([1, 2, 3]), "wide": np.float64([4, 5, 6])}
    assert list(client.infer("mixed", inputs, ["doubled"])) == ["doubled"]
    room = np.zeros(5)
    outputs = client.infer("mixed", inputs, {"doubled": room, "same": None})
    assert (room.tolist(), outputs["doubled"].tolist()) == ([8, 10, 12, 0, 0], [8, 10, 12])
    for wrong in [np.zeros(2), np.zeros(3, np.int64)]:
        with pytest.raises(tensord.Invalid, match="does not fit"):
            client.infer("mixed", inputs, {"doubled": wrong})
    assert client.infer("mixed", inputs)["same"].tolist() == [1, 2, 3]


def test_a_prepared_request_reads_its_arrays_anew(client):
    x = X.copy()
    request = client.prepare("twice", {"x": x})
    first = request()["y"]
    x += 1
    assert_array_equal(request()["y"], x * 2)
    assert_array_equal(first, X * 2)
    with pytest.raises(ValueError, match="C-contiguous"):
        client.prepare("twice", {"x": x[:, ::-1]})


def test_classes_have_labels_and_a_row_for_each_item(client):
    [[best]] = client.classify(ODD_NAME, {"image": np.load(DIGIT_SAMPLE)}, top=1)
    assert (best.position, best.label) == (3, "three") and best.value > 0.99
    [everything] = client.classify(ODD_NAME, {"image": np.load(DIGIT_SAMPLE)}, top=99)
    assert {each.label for each in everything} == set(LABELS)
    rows = client.classify("twice", {"x": np.float32([[1, 4, 2, 3], [9, 0, 0, 8]])}, top=2)
    assert rows == [[(8, 1, "one"), (6, 3, "three")], [(18, 0, "zero"), (16, 3, "three")]]


@pytest.mark.parametrize("ids", [(1, 2), (2**64 - 1, 2**64 - 2), ("a", "b")])
def test_sequences_keep_their_own_state(client, ids):
    def step(which, x, **options):
        inputs = {"x": np.float32([x])}
        return client.infer("total", inputs, sequence_id=ids[which], **options)["y"].item()

    assert [step(0, 1, sequence_start=True), step(1, 10, sequence_start=True)] == [1, 10]
    assert [step(0, 2, sequence_end=True), step(1, 20, sequence_end=True)] == [3, 30]


def test_shared_memory_carries_inputs_and_outputs(daemon, client):
    x, y = client.shared_array((3, 2, 4)), client.shared_array((2, 4))
    request = client.prepare("twice", {"x": x[1]}, {"y": y})
    for seed in range(2):
        x[:] = random_tensor(3, 2, 4, seed=seed)
        assert request()["y"] is y
        assert_array_equal(y, x[1] * 2)
    files = [Path("/dev/shm" + region["key"]) for region in regions_of(daemon)]
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 2

    client.unshare(y)
    with pytest.raises(tensord.Error, match="region"):  # so it did refer to the memory
        request()
    client.close()
    assert not regions_of(daemon) and not any(file.exists() for file in files)
    assert_array_equal(y, x[1] * 2)


def test_a_client_and_its_shared_memory_outlive_the_daemon(tmp_path):
    link = tmp_path / "link"
    with tensord.Client(socket=link) as client:
        request = None
        for value in (1, 2):
            with serve(tmp_path, "twice") as daemon:
                link.symlink_to(daemon.socket)
                if not request:
                    x = client.shared_array((1, 4))
                    request = client.prepare("twice", {"x": x})
                x[:] = value
                assert request()["y"].tolist() == [[2 * value] * 4]
                link.unlink()
        with pytest.raises(tensord.Unreachable, match="link: No such file"):
            request()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_a_forked_process_get_their_own_answers(daemon, client):
    def is_answered_rightly(seed):
        x = random_tensor(2, 4, seed=seed)
        return all((client.infer("twice", {"x": x})["y"] == x * 2).all() for _ in range(100))

    client.shared_array(4)
    if (child := os.fork()) == 0:
        is_right = False
        try:
            is_right = is_answered_rightly(9)
            client.close()
        finally:
            os._exit(0 if is_right else 1)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_answered_rightly, range(4)))
    assert os.waitpid(child, 0)[1] == 0
    [region] = regions_of(daemon)
    assert Path("/dev/shm" + region["key"]).exists()


def test_administration(client, tmp_path):
    assert client.describe("twice").inputs == {"x": tensord.Port(np.dtype("f4"), (-1, 4))}
    assert client.reload()["models"].keys() == client.status()["models"].keys()
    run("tensorc", DIGITS, "-o", tmp_path / "digits.bundle")
    client.push("pushed", (tmp_path / "digits.bundle").read_bytes())
    inputs = {"image": np.load(DIGIT_SAMPLE)}
    assert client.infer("pushed", inputs)["probabilities"].argmax() == 3
    assert len(client.profile("pushed", inputs)["kernels"]) == 3
    client.unpush("pushed")
    assert "pushed" not in client.status()["models"]


@pytest.mark.parametrize(
    ("error", "words", "model", "x", "options"),
    [
        (tensord.NotFound, "absent", "absent", X, {}),
        (tensord.NotFound, "version", "twice", X, {"version": "9"}),
        (tensord.Invalid, "FP64", "twice", X.astype("f8"), {}),
        (tensord.Invalid, "sequence", "total", X[0, :1], {}),
        (TypeError, "complex64", "twice", X.astype("c8"), {}),
        (TypeError, "priorty", "twice", X, {"priorty": 1}),
    ],
)
def test_a_wrong_request_is_explained_and_harms_no_other(client, error, words, model, x, options):
    with pytest.raises(error, match=words):
        client.infer(model, {"x": x}, **options)
    assert_array_equal(client.infer("twice", {"x": X}, priority=1, timeout=10**8)["y"], X * 2)


def test_the_environment_names_the_daemon_and_the_token(daemon, monkeypatch):
    monkeypatch.delenv("TENSORD_SOCKET", raising=False)
    monkeypatch.setenv("TENSORD_URL", f"http://{daemon.address}/")
    monkeypatch.setenv("TENSORD_TOKEN", TOKEN)
    with tensord.Client() as client:
        assert client.status()["ready"]
    with tensord.Client(token="wrong") as client, pytest.raises(tensord.Denied) as refusal:
        client.infer("twice", {"x": np.zeros((500_000, 4), np.float32)})
    assert refusal.value.status == 401


def test_an_abstract_socket_is_reached():
    name = f"@tensord-test-{os.getpid()}"
    with Daemon(DIGITS, "--socket", name, wait=False), tensord.Client(socket=name) as client:
        assert "digits" in client.status()["models"]
        assert "digits" in run("tensorctl", "--socket", name, "status").stdout


def reply_with(output, binary, framing="Content-Length"):
    text = json.dumps({"outputs": [{"name": "y", "datatype": "INT8", **output}]}).encode()
    body = text + binary
    head = f"HTTP/1.1 200 OK\r\nInference-Header-Content-Length: {len(text)}\r\n"
    if framing == "chunks":
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in (body[:9], body[9:], b""))
        return f"{head}Transfer-Encoding: chunked\r\n\r\n".encode() + chunks
    return f"{head}{framing}: {len(body)}\r\n\r\n".encode() + body


TWO_BYTES = {"shape": [2], "parameters": {"binary_data_size": 2}}


@pytest.mark.parametrize("framing", ["chunks", "X-Ends-By-Closing"])
def test_a_proxys_framing_is_understood(framing):
    with (
        scripted_server(reply_with(TWO_BYTES, b"\1\2", framing)) as (path, _),
        tensord.Client(socket=path) as client,
    ):
        assert client.infer("m", {})["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (None, tensord.TimedOut, "timed out"),
        (b"", tensord.Unreachable, "closed"),
        (reply_with(TWO_BYTES, b"\1\2")[:-1], tensord.Unreachable, "closed"),
        (reply_with(TWO_BYTES, b"\1"), tensord.Error, "too short"),
        (reply_with(TWO_BYTES, b"\1\2\3"), tensord.Error, "no output"),
        (reply_with({**TWO_BYTES, "shape": [1]}, b"\1\2"), tensord.Error, "its shape"),
        (b"SSH-2.0\r\n\r\n", tensord.Error, "not HTTP"),
        (b"HTTP/1.0 503 Down\r\n\r\n<html>", tensord.Busy, "answered 503"),
    ],
)
def test_a_bad_reply_is_an_error_and_the_request_is_not_repeated(reply, error, words):
    with (
        scripted_server(reply, reply_with(TWO_BYTES, b"\1\2")) as (path, requests),
        tensord.Client(socket=path, timeout=0.3 if reply is None else 600) as client,
    ):
        with pytest.raises(error, match=words):
            client.infer("m", {})
        assert len(requests) <= 1


@pytest.mark.parametrize(
    ("options", "sent", "warns"),
    [
        ({"timeout_seconds": 5.0}, 5_000_000, False),
        ({"timeout_seconds": 1e-9}, 1, False),
        ({"timeout": 50_000}, 50_000, False),
        ({"timeout": 5.0}, 5, True),
        ({"timeout": 30}, 30, True),
    ],
)
def test_a_timeout_in_microseconds_warns_if_it_looks_like_seconds(options, sent, warns, recwarn):
    with (
        scripted_server(b"") as (path, requests),
        tensord.Client(socket=path) as client,
        pytest.raises(tensord.Error),
    ):
        client.infer("twice", {"x": X}, **options)
    assert re.search(rb'"timeout": %d(\.0)?,' % sent, requests[0])
    assert [each.filename for each in recwarn if "timeout_seconds" in str(each.message)] == [
        __file__
    ] * warns


def test_a_timeout_in_seconds_is_checked_and_served(client):
    assert_array_equal(client.infer("twice", {"x": X}, timeout_seconds=60.5)["y"], X * 2)
    with pytest.raises(TypeError, match="not both"):
        client.infer("twice", {"x": X}, timeout_seconds=1, timeout=10**6)
    for seconds in (0, -1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="above 0"):
            client.infer("twice", {"x": X}, timeout_seconds=seconds)
