"""When the system has no more memory to give, a request fails and the daemon serves on."""

import gzip
import itertools
import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import IS_SANITIZED, Daemon, RequestError, encode_inference, refusal
from tests.support.models import save_model
from tests.support.service import (
    mark_of,
    raw_json_inference,
    receive,
    save_marked,
    save_weighty,
    save_wide,
    send,
    weighty_mark,
)

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer has its own allocator")
ROUTE, LENGTH, MB = "/v2/models/big/infer", 50_000, 1 << 20
GZIP = {"Content-Encoding": "gzip"}


def test_with_100_mb_to_spare_larger_requests_are_refused(tmp_path):
    models = [save_marked(tmp_path / "m.onnx", 2), save_wide(tmp_path / "big.onnx", 2_500_000)]
    with Daemon(*models) as daemon:
        room = daemon.memory_bytes("VmData") + 100 * MB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (room, room))
        with refusal(503, "out of memory"):
            daemon.request("POST", ROUTE, (bytes(MB) for _ in range(120)))
        with refusal(503, "out of memory"):
            daemon.request("POST", ROUTE, gzip.compress(bytes(120 * MB), 1), GZIP)
        with refusal(503, "out of memory"):
            daemon.request("POST", ROUTE, (" " * 30 * MB).encode("utf-16"))
        with send(daemon, raw_json_inference("big", [0.1] * 4)) as connection:
            status, error = receive(connection)
        assert status == 503 and "out of memory" in error
        assert mark_of(daemon) == 2


X = np.arange(LENGTH, dtype=np.float32)
PARTS, HEADERS = encode_inference({"x": X})
BODY = b"".join(PARTS)
WHOLE_SEQUENCE = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
JSON_LENGTH = {"Inference-Header-Content-Length": len(PARTS[0])}


def as_json(**fields):
    x = {"name": "x", "datatype": "FP32", "shape": [LENGTH], "data": X.tolist()}
    return json.dumps({"inputs": [x], **fields})


def classes(is_binary):
    return [{"name": "y", "parameters": {"classification": LENGTH // 4, "binary_data": is_binary}}]


def after_idling(daemon):
    daemon.wait_for(lambda: daemon.models["idle"]["memory_bytes"] == 0)
    assert weighty_mark(daemon, "idle") == 5


def load_again(daemon):
    daemon.post("/v2/repository/models/idle/unload")
    daemon.post("/v2/repository/models/idle/load")


SWEPT = {
    "binary": lambda daemon: daemon.request("POST", ROUTE, BODY, HEADERS),
    "chunked": lambda daemon: daemon.request("POST", ROUTE, iter(PARTS), JSON_LENGTH),
    "gzip": lambda daemon: daemon.request("POST", ROUTE, gzip.compress(BODY), JSON_LENGTH | GZIP),
    "json": lambda daemon: daemon.post(ROUTE, as_json()),
    "utf-16": lambda daemon: daemon.post(ROUTE, as_json().encode("utf-16")),
    "long id": lambda daemon: daemon.post(ROUTE, as_json(id="x" * 200_000)),
    "classes": lambda daemon: daemon.post(ROUTE, as_json(outputs=classes(False))),
    "binary classes": lambda daemon: daemon.request("POST", ROUTE, as_json(outputs=classes(True))),
    "sequence": lambda daemon: daemon.infer("stream", {"x": X}, **WHOLE_SEQUENCE),
    "batch": lambda daemon: daemon.infer("joined", {"x": X[None]}),
    "profile": lambda daemon: daemon.post("/v2/models/big/profile"),
    "return": after_idling,
    "load": load_again,
}


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """A daemon, and the number of large allocations until one fails in it."""
    folder = tmp_path_factory.mktemp("failing")
    source = Path(__file__).with_name("failing_allocator.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "failing.so", source], check=True)
    countdown = np.memmap(folder / "countdown", np.int32, "w+", shape=1)
    vector = f"float[{LENGTH}]"
    texts = {
        "big": f"g ({vector} x) => ({vector} y) {{ s = Softmax(x) y = Add(s, x) }}",
        "stream": f"g ({vector} x, {vector} sum) => ({vector} y) {{ y = Add(x, sum) }}",
        "joined": f"g (float[N, {LENGTH}] x) => (float[N, {LENGTH}] y) {{ y = Neg(x) }}",
    }
    models = {name: {"path": save_model(folder / name, text)} for name, text in texts.items()}
    models["stream"]["state"] = {"sum": "y"}
    models["joined"]["batch"] = {"max_size": 2}
    models["idle"] = {"path": save_weighty(folder / "idle", 5, 1), "idle_unload": "20ms"}
    models["m"] = {"path": save_marked(folder / "m", 2)}
    preload = {"LD_PRELOAD": folder / "failing.so", "COUNTDOWN": folder / "countdown"}
    with Daemon(config={"models": models}, env=os.environ | preload) as daemon:
        yield daemon, countdown


@pytest.mark.parametrize("kind", SWEPT)
def test_each_large_allocation_can_fail(failing, kind):
    daemon, countdown = failing
    SWEPT[kind](daemon)
    for turn in itertools.count(1):
        countdown[0] = turn
        try:
            SWEPT[kind](daemon)
        except RequestError as error:
            assert "memory" in error.message and (error.status == 503 or kind == "load")
        has_failed, countdown[0] = countdown[0] <= 0, 0
        assert mark_of(daemon) == 2
        if not has_failed:
            break
    assert turn > 1
    SWEPT[kind](daemon)
    assert daemon.metric("tensord_buffered_bytes") == 0
