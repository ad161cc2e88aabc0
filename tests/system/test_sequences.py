"""State that the daemon carries from one request of a stream to the next."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal
from tests.support.models import onnxruntime_outputs, save_model
from tests.support.service import ANY_RANK


def save_counter(path, step=1):
    text = """counter (int64[1] x, int64[1] total) => (int64[1] y, int64[1] next) {
        scaled = Mul(x, step)
        next = Add(total, scaled)
        y = Identity(next)
    }"""
    return save_model(path, text, step=np.array([step]))


def configure(path, **limits):
    return {"limits": limits, "models": {"m": {"path": path, "state": {"total": "next"}}}}


def add(client, sequence, number=1, **flags):
    flags = {f"sequence_{name}": value for name, value in flags.items()}
    return client.infer("m", {"x": np.array([number])}, sequence_id=sequence, **flags)["y"].item()


@pytest.fixture
def model(tmp_path):
    return save_counter(tmp_path / "m.onnx")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def daemon(model, cache):
    with Daemon(config=configure(model), cache=cache) as daemon:
        yield daemon


def test_each_stream_has_its_own_state(daemon):
    ids = [7, "7", 2**64 - 1, 2**64 - 2]
    for number, sequence in enumerate(ids, 1):
        assert add(daemon, sequence, number, start=True) == number
    assert [add(daemon, sequence, 10) for sequence in ids] == [11, 12, 13, 14]
    assert add(daemon, 7, start=True) == 1
    assert add(daemon, 7, end=True) == 2
    with refusal(400, "the sequence 7 has ended"):
        add(daemon, 7)
    assert daemon.models["m"]["sequences"] == 3


def test_state_is_no_input_unless_the_client_keeps_it(daemon):
    assert [port["name"] for port in daemon.get("/v2/models/m")["inputs"]] == ["x"]
    with refusal(400, 'needs the parameter "sequence_id"'):
        add(daemon, 0)
    assert daemon.infer("m", {"x": np.array([1]), "total": np.array([40])})["next"] == 41
    for bad in [-1, 1.5, 2**64, [1]]:
        with refusal(400, "unsigned 64-bit integer"):
            add(daemon, bad, start=True)


def test_a_failed_step_leaves_the_state_alone(daemon):
    add(daemon, 1, start=True)
    with refusal(400, "datatype"):
        add(daemon, 1, 0.5, end=True)
    assert add(daemon, 1) == 2
    with refusal(400, "datatype"):
        add(daemon, 2, 0.5, start=True)
    assert daemon.models["m"]["sequences"] == 1


def test_the_steps_of_one_stream_never_overlap(daemon):
    def count(_):
        with daemon.client() as client:
            return [add(client, 1) for _ in range(50)]

    add(daemon, 1, 0, start=True)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(sum(pool.map(count, range(8)), [])) == list(range(1, 401))


def test_a_stream_stays_on_the_version_that_it_began_on(daemon, model):
    add(daemon, 1, start=True)
    save_counter(model, step=100)
    daemon.reload()
    assert (add(daemon, 1), add(daemon, 2, start=True), add(daemon, 1, start=True)) == (2, 100, 100)


def copies_in_memory(daemon):
    descriptors = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return sum("memfd:model" in os.path.realpath(path) for path in descriptors)


@pytest.mark.parametrize("keeps_copies", [True, False])
@pytest.mark.parametrize("length", ["N", ANY_RANK])
def test_a_stream_takes_a_new_length_after_a_swap(tmp_path, cache, length, keeps_copies):
    def save(step):
        text = f"""adder (int64[{length}] x, int64[1] total) => (int64[1] y, int64[1] next) {{
            sum = ReduceSum(x)
            scaled = Mul(sum, step)
            next = Add(total, scaled)
            y = Identity(next)
        }}"""
        return save_model(tmp_path / "m.onnx", text, step=np.array([step]))

    def feed(sequence, count, **flags):
        chunk = {"x": np.ones(count, np.int64)}
        return daemon.infer("m", chunk, sequence_id=sequence, **flags)["y"].item()

    options = () if keeps_copies else ("--state-dir", "off")
    with Daemon(*options, config=configure(save(1)), state=tmp_path / "state") as daemon:
        assert feed(1, 8, sequence_start=True) == 8
        for step in [100, 200]:  # a rollback then no longer holds the first
            save(step)
            daemon.reload()
            assert feed(2, 8, sequence_start=True) == 8 * step
        assert feed(1, 3, sequence_end=True) == 11
        daemon.wait_for(lambda: copies_in_memory(daemon) == (not keeps_copies))


def test_streams_are_bounded_and_expire(daemon, model):
    daemon.reload(configure(model, max_sequences=2))
    add(daemon, 1, start=True), add(daemon, 2, start=True)
    with refusal(503, "limits.max_sequences"):
        add(daemon, 3, start=True)
    daemon.reload(configure(model, sequence_timeout="100ms"))
    daemon.wait_for(lambda: daemon.models["m"]["sequences"] == 0, seconds=30)
    with refusal(400, "has expired"):
        add(daemon, 1)


def test_wrong_state_in_the_config_is_named(daemon, model):
    config = {"models": {"m": {"path": model, "state": {"total": "nxt"}}}}
    assert 'state: the model has no output "nxt"' in daemon.reload(config)["models"]["m"]["error"]


def test_a_voice_detector_follows_onnx_runtime_over_a_stream(test_data):
    path = test_data / "models" / "silero_vad.onnx"
    chunks = np.random.default_rng(0).normal(0, 0.3, (5, 1, 576)).astype(np.float32)
    state = np.zeros((2, 1, 128), np.float32)
    with Daemon(config={"models": {"m": {"path": path, "state": {"state": "stateN"}}}}) as daemon:
        for step, chunk in enumerate(chunks):
            inputs = {"input": chunk, "sr": np.array(16000)}
            want = onnxruntime_outputs(path, inputs | {"state": state})
            got = daemon.infer("m", inputs, sequence_id="microphone", sequence_start=step == 0)
            state = want["stateN"]
            for name in want:
                np.testing.assert_allclose(got[name], want[name], rtol=1e-3, atol=1e-4)
