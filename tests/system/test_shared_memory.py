"""Tensors in the client's shared memory, which the client can spoil at any time."""

import mmap
import os
import uuid
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal
from tests.support.models import DIGITS, onnxruntime_outputs, random_tensor, save_model

ROUTE = "/v2/systemsharedmemory"
SIZE = 1 << 17
X = random_tensor(64, 64)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = "g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }"
    path = tmp_path_factory.mktemp("models") / "product.onnx"
    return save_model(path, text, w=random_tensor(64, 64, seed=1))


@pytest.fixture(scope="module")
def daemon(model):
    with Daemon("--shared-memory", model) as daemon:
        yield daemon


@pytest.fixture
def shared(daemon):
    """The file of an object that is registered as the region "r"."""
    path = Path("/dev/shm") / f"tensord-test-{uuid.uuid4().hex}"
    path.write_bytes(bytes(SIZE))
    daemon.post(f"{ROUTE}/region/r/register", {"key": f"/{path.name}", "byte_size": SIZE})
    yield path
    path.unlink()
    daemon.post(f"{ROUTE}/unregister")
    assert path.name not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def span(offset, size=X.nbytes, region="r"):
    names = ["shared_memory_region", "shared_memory_offset", "shared_memory_byte_size"]
    return dict(zip(names, [region, offset, size], strict=True))


def infer(daemon, source, destination):
    x = {"name": "x", "datatype": "FP32", "shape": X.shape, "parameters": source}
    request = {"inputs": [x], "outputs": [{"name": "y", "parameters": destination}]}
    return daemon.post("/v2/models/product/infer", request)["outputs"]


@pytest.mark.parametrize(
    ("source", "destination"),
    [(0, 1 << 16), (3, (1 << 16) + 1), (0, 0), (0, 1024), (1024, 0)],
    ids=["aligned", "unaligned", "in place", "overlapping after", "overlapping before"],
)
def test_tensors_may_lie_anywhere(daemon, model, shared, source, destination):
    with shared.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[source : source + X.nbytes] = X.tobytes()
        outputs = infer(daemon, span(source), span(destination))
        got = np.frombuffer(memory[destination : destination + X.nbytes], np.float32)
    assert outputs == [{"name": "y", "datatype": "FP32", "shape": [64, 64]}]
    want = onnxruntime_outputs(model, {"x": X})["y"]
    np.testing.assert_allclose(got.reshape(64, 64), want, atol=1e-4)


def test_a_region_may_start_within_a_page(daemon, model, shared):
    shared.write_bytes((bytes(4100) + X.tobytes()).ljust(SIZE, b"\0"))
    region = {"key": shared.name, "offset": 4100, "byte_size": X.nbytes}
    daemon.post(f"{ROUTE}/region/late/register", region)
    assert daemon.get(f"{ROUTE}/region/late/status") == [{"name": "late", **region}]
    got = infer(daemon, span(0, region="late"), {})[0]["data"]
    np.testing.assert_allclose(got, onnxruntime_outputs(model, {"x": X})["y"].ravel(), atol=1e-4)


@pytest.mark.parametrize("lost", ["input", "output"])
def test_shrinking_the_memory_fails_the_request_only(daemon, shared, lost):
    os.truncate(shared, 1 << 16)
    places = [span(1 << 16), span(0)]
    with refusal(400, "has shrunk"):
        infer(daemon, *(places if lost == "input" else reversed(places)))
    assert daemon.infer("product", {"x": X})["y"].any()


@pytest.mark.parametrize("is_unlinked", [False, True])
def test_memory_that_shrinks_within_its_last_page_is_not_read_as_zeros(daemon, shared, is_unlinked):
    with shared.open("r+b") as memory:
        if is_unlinked:
            shared.unlink()
        assert infer(daemon, span(SIZE - X.nbytes), {})
        memory.truncate(SIZE - 4)
    with refusal(400, "has shrunk"):
        infer(daemon, span(SIZE - X.nbytes), {})
    shared.touch()


def test_a_client_that_restarts_is_not_answered_from_its_old_memory(daemon, model, shared):
    shared.unlink()
    shared.write_bytes(X.tobytes().ljust(SIZE, b"\0"))
    for places in [(span(0), {}), (span(0), span(1 << 16))]:
        with refusal(400, "was created again; register it again"):
            infer(daemon, *places)
    assert daemon.get(f"{ROUTE}/status") == []
    daemon.post(f"{ROUTE}/region/r/register", {"key": f"/{shared.name}", "byte_size": SIZE})
    infer(daemon, span(0), span(1 << 16))
    got = np.frombuffer(shared.read_bytes(), np.float32, X.size, 1 << 16).reshape(X.shape)
    np.testing.assert_allclose(got, onnxruntime_outputs(model, {"x": X})["y"], atol=1e-4)
    assert len(daemon.get(f"{ROUTE}/status")) == 1


def test_regions_leave_descriptors_for_connections(model, shared):
    body = {"key": f"/{shared.name}", "byte_size": SIZE}
    with Daemon("--shared-memory", model, wrapper=["prlimit", "--nofile=128"]) as daemon:
        with refusal(400, "half of the 128 files"):
            for number in range(128):
                daemon.post(f"{ROUTE}/region/{number}/register", body)
        with daemon.client() as other:
            assert other.infer("product", {"x": X})["y"].any()


@pytest.mark.parametrize(
    ("source", "destination", "status", "cause"),
    [
        (span(SIZE - 4), {}, 400, "do not lie within"),
        (span(2**63), {}, 400, "do not lie within"),
        (span(-1), {}, 400, "at least 0"),
        (span(0, 4), {}, 400, "needs 16384"),
        (span(0, region="absent"), {}, 404, '"absent" is not registered'),
        ({"shared_memory_region": "r"}, {}, 400, "must come together"),
        (span(0), span(1 << 16, 100), 400, "takes 16384 bytes"),
        (span(0), span(1 << 16) | {"classification": 1}, 400, "classification"),
    ],
)
def test_a_bad_span_is_told_why(daemon, shared, source, destination, status, cause):
    with refusal(status, cause):
        infer(daemon, source, destination)


def test_a_key_cannot_name_a_file(daemon, shared, tmp_path):
    private = tmp_path / "private"
    private.write_bytes(bytes(16))
    link = shared.with_name(shared.name + "-link")
    link.symlink_to(private)
    try:
        for key in [str(private), f"../..{private}", link.name, "/", ".."]:
            with refusal(400, "the shared memory"):
                daemon.post(f"{ROUTE}/region/other/register", {"key": key, "byte_size": 16})
    finally:
        link.unlink()


def test_a_bad_registration_is_told_why(daemon, shared):
    with refusal(400, "already registered"):
        daemon.post(f"{ROUTE}/region/r/register", {"key": shared.name, "byte_size": 1})
    with refusal(400, "do not hold"):
        daemon.post(f"{ROUTE}/region/s/register", {"key": shared.name, "byte_size": SIZE + 1})


def test_it_is_off_until_the_config_says_so(shared):
    config = {"models": {"digits": {"path": DIGITS}}}
    region = {"key": shared.name, "byte_size": SIZE}
    with Daemon(config=config) as daemon:
        assert "system_shared_memory" not in daemon.get("/v2")["extensions"]
        with refusal(501, "listen.shared_memory"):
            daemon.post(f"{ROUTE}/region/r/register", region)
        daemon.reload(config | {"listen": {"shared_memory": True}})
        daemon.post(f"{ROUTE}/region/r/register", region)
        daemon.reload(config)
        assert daemon.get(f"{ROUTE}/status") == []
