"""limits.max_memory: what is dropped to stay within it, in which order, and what is refused."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.daemon import IS_SANITIZED, Daemon, refusal, run, write_atomically
from tests.support.models import save_model
from tests.support.service import (
    ANY_RANK,
    ONES,
    MeddledCompiler,
    mark_of,
    raw_inference,
    receive,
    save_heavy,
    save_marked,
    save_weighty,
    save_wide,
    send,
    weighty_mark,
)

MB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("memory")


@pytest.fixture(scope="module")
def weighty(folder):
    """Models of 8 MB, each named for its mark."""
    return {str(mark): save_weighty(folder / f"{mark}.onnx", mark, 8) for mark in range(2, 7)}


@pytest.fixture
def start(folder):
    def started(megabytes, models, **limits):
        models = {name: m if isinstance(m, dict) else {"path": m} for name, m in models.items()}
        config = {"models": models, "limits": {"max_memory": megabytes * MB, **limits}}
        return Daemon(config=config, cache=folder / "cache")

    return started


def loaded(daemon):
    return {name for name, model in daemon.models.items() if model["memory_bytes"]}


def test_models_that_do_not_all_fit_are_served_in_turn(start, weighty):
    with start(20, weighty) as daemon:
        assert {model["state"] for model in daemon.models.values()} == {"READY"}
        for name in [*weighty, *weighty, "5", "2"]:
            assert weighty_mark(daemon, name) == int(name)
            assert daemon.metric("tensord_memory_bytes") <= 20 * MB
        assert loaded(daemon) == {"5", "2"}
        assert 8 * MB < daemon.metric('tensord_model_memory_bytes{model="2"}') < 9 * MB
        assert daemon.metric('tensord_model_evictions_total{model="2"}') >= 2


def test_requests_wait_for_the_memory_that_others_are_using(start, weighty):
    def ask(name):
        with daemon.client() as client:
            return {weighty_mark(client, name) for _ in range(5)}

    with start(12, weighty) as daemon, ThreadPoolExecutor(len(weighty)) as pool:
        assert list(pool.map(ask, weighty)) == [{int(name)} for name in weighty]


def test_workspaces_go_first_then_specialisations_then_models(start, folder, weighty):
    models = {
        "2": weighty["2"],
        "free": save_weighty(folder / "free.onnx", 7, 1, rows=ANY_RANK),
        "heavy": save_heavy(folder / "heavy.onnx", products=2),
    }

    def take_all_and(more):
        """With a body, which is stored and then found to be no request."""
        size = int(40 * MB - daemon.metric("tensord_memory_bytes") + more)
        with refusal(400, "JSON"):
            daemon.request("POST", "/v2/models/heavy/infer", b"x" * size)
        return daemon.models["free"]["specialisations"], loaded(daemon)

    with start(40, models) as daemon:
        assert {weighty_mark(daemon, "free", rows) for rows in (1, 2, 3)} == {7}
        daemon.infer("heavy", ONES)
        assert take_all_and(MB) == (3, set(models))
        assert take_all_and(10_000) == (2, set(models))
        assert take_all_and(2 * MB) == (1, {"free", "heavy"})


def test_a_compile_that_nobody_waits_for_gives_up_its_models_weights(weighty, tmp_path):
    compiler = MeddledCompiler(tmp_path / "bin")
    free = save_weighty(tmp_path / "free.onnx", 7, 8, rows=ANY_RANK)
    models = {"2": {"path": weighty["2"]}, "free": {"path": free}}
    config = {"models": models, "limits": {"max_memory": 12 * MB}}
    with Daemon(config=config, programs=compiler.folder) as daemon:
        assert weighty_mark(daemon, "free") == 7
        with compiler.misbehaving("hang", "x=3x512"):
            with refusal(503, "timeout expired"):
                weighty_mark(daemon, "free", 3, timeout=300_000)
            daemon.wait_for(lambda: compiler.calls("x=3x512"))
            assert weighty_mark(daemon, "2") == 2
        assert weighty_mark(daemon, "free", 3) == 7


def test_a_lowered_limit_takes_effect_at_once(start, weighty):
    with start(60, weighty) as daemon:
        assert loaded(daemon) == set(weighty)
        models = {name: {"path": path} for name, path in weighty.items()}
        daemon.write_config({"models": models, "limits": {"max_memory": "20MB"}})
        daemon.wait_for(lambda: len(loaded(daemon)) == 2, seconds=20)


def test_what_cannot_fit_is_refused_with_what_it_needed(start, folder, weighty):
    models = {"m": save_marked(folder / "m.onnx", 2), "2": weighty["2"]}
    models["wide"] = save_wide(folder / "wide.onnx", 1_000_000)
    with start(6, models) as daemon:
        assert "limits.max_memory is 6291456" in daemon.models["2"]["error"]
        with refusal(503, "it needs 16000000 more bytes of memory"):
            daemon.infer("wide", ONES)
        with refusal(503, "limits.max_memory"):
            daemon.request("POST", "/v2/models/m/infer", bytes(7 * MB))
        assert mark_of(daemon) == 2


def test_announcing_a_body_takes_no_memory(start, weighty):
    head = f"POST /v2/models/2/infer HTTP/1.1\r\nContent-Length: {11 * MB}\r\n\r\n"
    with start(12, {"2": weighty["2"]}) as daemon, send(daemon, head.encode()):
        assert weighty_mark(daemon, "2") == 2
        assert daemon.metric('tensord_model_evictions_total{model="2"}') == 0


def test_a_slow_reader_does_not_keep_the_memory(start, folder):
    models = {"wide": save_wide(folder / "wide.onnx", 1_000_000)}
    with (
        start(24, models, request_timeout="500ms") as daemon,
        send(daemon, raw_inference("wide", ONES)) as slow,
    ):
        for _ in range(6):
            assert slow.recv(2 * MB)
            time.sleep(0.1)
        with send(daemon, raw_inference("wide", ONES)) as other:
            assert receive(other) == (200, None)


def test_a_swap_that_does_not_fit_says_so(start, weighty, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(weighty["2"].read_bytes())
    with start(12, {"m": path}) as daemon:
        path.write_bytes(weighty["3"].read_bytes())
        assert "does not fit in memory beside version 1" in daemon.reload()["models"]["m"]["error"]
        assert weighty_mark(daemon, "m") == 2
        daemon.post("/v2/repository/models/m/unload")
        daemon.post("/v2/repository/models/m/load")
        assert weighty_mark(daemon, "m") == 3


def test_a_swap_that_a_run_left_no_room_for_follows_later(start, folder, weighty, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(weighty["2"].read_bytes())
    endless = save_heavy(folder / "endless.onnx", products=300, side=2048)
    with start(78, {"m": path, "endless": endless}) as daemon:
        with send(daemon, raw_inference("endless", ONES)):
            daemon.wait_for(lambda: daemon.models["endless"]["in_progress"], seconds=20)
            assert weighty_mark(daemon, "m") == 2
            write_atomically(path, weighty["3"].read_bytes())
            assert "does not fit" in daemon.wait_for(lambda: daemon.models["m"]["error"], 20)
        daemon.wait_for(lambda: weighty_mark(daemon, "m") == 3, seconds=30)
        assert daemon.models["m"]["error"] is None


def test_a_run_is_not_refused_for_the_workspace_that_another_left(start, folder):
    text = """g (int64[1] x) => (float[1, N] y) {
        n = ReduceMax<keepdims = 0>(x) steps = Range(zero, n, one)
        row = Unsqueeze(steps, axes) y = Cast<to = 1>(row)
    }"""
    constants = {"zero": np.array(0), "one": np.array(1), "axes": np.array([0])}
    models = {"range": save_model(folder / "range.onnx", text, **constants)}
    text = """g (float[N, 1] x) => (float[1, 1] y) {
        t = Transpose(x) square = MatMul(x, t) y = ReduceMax(square)
    }"""
    models["square"] = save_model(folder / "square.onnx", text)
    with start(40, models) as daemon:
        daemon.infer("square", {"x": np.ones((2800, 1), np.float32)})
        assert daemon.metric("tensord_memory_bytes") > 28 * MB
        assert daemon.infer("range", {"x": np.array([3_000_000])})["y"][0, -1] == 2_999_999


def test_a_bundle_that_fits_once_survives_a_reload(start, weighty, tmp_path):
    run("tensorc", weighty["2"], "-o", tmp_path / "m.bundle")
    with start(12, {"m": tmp_path / "m.bundle"}) as daemon:
        model = daemon.reload()["models"]["m"]
        assert (model["error"], model["version"]) == (None, "1")
        assert 8 * MB < model["memory_bytes"] < 9 * MB


def stateful(folder, elements):
    text = f"""g (float[1] x, float[{elements}] sum) => (float[{elements}] next, float[1] y) {{
        next = Add(x, sum)
        y = ReduceMax(next)
    }}"""
    return {"path": save_model(folder / f"state{elements}.onnx", text), "state": {"sum": "next"}}


def step(daemon, number, **parameters):
    outputs = [{"name": "y"}]
    x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [number]}
    body = {"inputs": [x], "outputs": outputs, "parameters": {"sequence_id": number, **parameters}}
    return daemon.post("/v2/models/m/infer", body)["outputs"][0]["data"][0]


@pytest.mark.parametrize("elements", [10_000, 250_000])
def test_state_counts_and_open_sequences_go_on_when_it_fills_the_memory(start, folder, elements):
    with start(8, {"m": stateful(folder, elements)}) as daemon:
        with refusal(503, "limits.max_memory"):
            for number in range(1, 1000):
                step(daemon, number, sequence_start=True)
        assert daemon.models["m"]["memory_bytes"] >= 4 * elements * (number - 1) > 4 * MB
        assert daemon.metric("tensord_memory_bytes") < 8.2 * MB
        assert [step(daemon, n) for n in range(1, number)] == list(range(2, 2 * number, 2))


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer keeps freed memory")
@pytest.mark.parametrize(("elements", "count"), [(250_000, 200), (25_000, 1000)])
def test_the_memory_of_expired_sequences_returns_to_the_system(folder, elements, count):
    config = {"models": {"m": stateful(folder, elements)}}
    with Daemon(config=config, cache=folder / "cache") as daemon:
        before = daemon.memory_bytes()
        for number in range(1, count + 1):
            step(daemon, number, sequence_start=True)
        assert daemon.memory_bytes() > before + 90 * MB
        daemon.reload(config | {"limits": {"sequence_timeout": "200ms"}})
        daemon.wait_for(lambda: daemon.models["m"]["memory_bytes"] < MB, seconds=20)
        daemon.wait_for(lambda: daemon.memory_bytes() < before + 5 * MB, seconds=20)
