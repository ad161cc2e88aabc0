"""What decides whether a model gets the GPU: the comparison with the CPU, and auto's race."""

import numpy as np
import pytest

from tests.support.cuda import MockCuda
from tests.support.daemon import Daemon, relative_error, run
from tests.support.models import onnxruntime_outputs, random_tensor, save_model

STEP = np.float32(1 / 64)
FAST, SLOW = {"block_ns": 0}, {"block_ns": 2_000_000}


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return MockCuda(tmp_path_factory.mktemp("cuda"))


def save_quantised(path, tail):
    """Each value lies on the edge between two steps, but for the last bits of a sum."""
    text = f"""net (float[32, 128] x) => (float[32, 128] y) {{
        shares = Softmax(x)
        one = ReduceSum(shares, last)
        edge = Mul(one, edges)
        q = QuantizeLinear(edge, step, zero)
        d = DequantizeLinear(q, step, zero)
        y = {tail}
    }}"""
    edges = (np.arange(128, dtype=np.float32) - 63.5) * STEP
    weights = {"edges": edges, "step": STEP, "zero": np.int8(0), "w": random_tensor(128, 128)}
    return save_model(path, text, last=np.int64([1]), **weights)


def tolerance_in(error):
    return float(error.split("tolerance of ")[1].split(";")[0])


def beside_cpu(model):
    return {"models": {t: {"path": model, "target": t} for t in ("cuda", "cpu")}}


@pytest.mark.parametrize("tail", ["Identity(d)", "Softmax(d)", "MatMul(d, w)"])
def test_a_step_of_quantisation_is_no_mismatch_but_a_wrong_kernel_is(mock, tmp_path, tail):
    config = beside_cpu(save_quantised(tmp_path / "net.onnx", tail))
    with Daemon(config=config, cache=tmp_path / "cache", env=mock.environment()) as daemon:
        assert list(daemon.models["cuda"]["kernels"]) == ["cuda"], daemon.models["cuda"]
        got, want = (
            daemon.infer(name, {"x": random_tensor(32, 128)})["y"] for name in daemon.models
        )
        assert np.abs(got - want).max() > 2e-3 * np.abs(want).max()
    with Daemon(config=config, env=mock.environment(fault="miscompile")) as daemon:
        error = daemon.models["cuda"]["device_error"]
        assert 'the GPU disagrees with the CPU on output "y"' in error
        if tail == "Identity(d)":
            assert STEP < tolerance_in(error) < 1.1 * STEP


@pytest.mark.parametrize(("start", "steps"), [("float", 1), ("int8", 0)])
def test_exact_layers_excuse_no_wrong_kernel(mock, tmp_path, start, steps):
    """A step in the first layer would grow to several in the last."""
    text = f"""net ({start}[3, 128] x) => (float[3, 128] y) {{
        q = {"QuantizeLinear(x, step, zero)" if start == "float" else "Identity(x)"}
        hidden = QLinearMatMul(q, step, zero, w, one, zero, step, zero)
        last = QLinearMatMul(hidden, step, zero, w, one, zero, step, zero)
        y = DequantizeLinear(last, step, zero)
    }}"""
    step, w = np.float32(0.0503), 2 * np.eye(128, dtype=np.int8)
    model = save_model(
        tmp_path / "n.onnx", text, w=w, step=step, one=np.float32(1), zero=np.int8(0)
    )
    options = ["--target", "cuda:0", "--for-cache", "--no-general", "--cache-dir", tmp_path]
    environment = mock.environment(fault="miscompile")
    result = run("tensorc", model, *options, "-o", tmp_path / "out", env=environment, check=False)
    assert round(tolerance_in(result.stderr) / step) == steps


def save_product(path, rows="32"):
    """Large enough that the CPU takes longer than a call of the mock."""
    text = f"net (float[{rows}, 1024] x) => (float[{rows}, 1024] y) {{ y = MatMul(x, w) }}"
    return save_model(path, text, w=random_tensor(1024, 1024) / 32)


def serve(model, environment, cache, threads=1, **settings):
    config = {"threads": threads, "models": {"net": {"path": model, **settings}}}
    return Daemon(config=config, cache=cache, env=environment)


def assert_is_right(daemon, model, rows):
    inputs = {"x": random_tensor(rows, 1024)}
    want = onnxruntime_outputs(model, inputs)["y"]
    assert relative_error(daemon.infer("net", inputs)["y"], want) < 1e-5


def test_auto_takes_the_faster_and_remembers_it_for_the_driver(mock, tmp_path):
    model = save_product(tmp_path / "net.onnx")

    def choice(speed, threads=1, **device):
        environment = mock.environment(**speed, **device)
        with serve(model, environment, tmp_path / "cache", threads) as daemon:
            status = daemon.models["net"]
            times = status["timed_ms"]
            assert list(status["kernels"]) == [min(times, key=times.get)]
            assert "device_error" not in status
            printed = run("tensorctl", "--socket", daemon.socket, "status").stdout
            assert f"timed: {times['cuda']:.4g} ms on cuda, {times['cpu']:.4g} ms on cpu" in printed
        assert not mock.events()["leak"] + mock.events("tensorc")["leak"]
        return *status["kernels"], times

    first = choice(SLOW)
    assert first[0] == "cpu" and not mock.events()["allocate"]
    assert choice(FAST) == first and not mock.events("tensorc")
    second = choice(FAST, version=12040)
    assert second[0] == "cuda"
    assert choice(SLOW, version=12040) == second and not mock.events("tensorc")
    assert choice(SLOW, threads=2, version=12040)[0] == "cpu"


def test_a_general_program_is_timed_with_the_configs_shapes(mock, tmp_path):
    model = save_product(tmp_path / "net.onnx", "n")
    with serve(model, mock.environment(**SLOW), tmp_path / "cache") as daemon:
        one_row = daemon.models["net"]["timed_ms"]["cuda"]
    shapes = [{"x": [40, 1024]}, {"x": [3, 1024]}]
    with serve(model, mock.environment(**SLOW), tmp_path / "cache", shapes=shapes) as daemon:
        assert daemon.models["net"]["timed_ms"]["cuda"] > 2 * one_row  # it has more blocks
        for rows in (40, 3, 5):
            assert_is_right(daemon, model, rows)
            assert daemon.models["net"]["kernels"] == {"cpu": 1}
        assert daemon.log.count("ms on cuda") == 1 and not mock.events()["allocate"]


def test_a_cpu_that_wins_no_longer_stands_in(mock, tmp_path):
    text = "g (float[n, 3, 5] x, int64[2] s) => (float[a, b] y) { d = Neg(x) y = Reshape(d, s) }"
    model = save_model(tmp_path / "net.onnx", text)
    with serve(model, mock.environment(**SLOW), tmp_path / "cache") as daemon:
        assert "the CPU serves each shape until" in daemon.models["net"]["shapes"]["reason"]
        daemon.infer("net", {"x": random_tensor(2, 3, 5), "s": np.int64([6, 5])})
        daemon.wait_for(lambda: "timed_ms" in daemon.models["net"])
        daemon.infer("net", {"x": random_tensor(1, 3, 5), "s": np.int64([5, 3])})
        status = daemon.models["net"]
        assert not status["shapes"]["reason"] and "device_error" not in status, status


def test_without_a_cache_the_race_costs_no_second_compile(mock, tmp_path):
    model = save_product(tmp_path / "net.onnx")
    (tmp_path / "file").touch()
    with serve(model, mock.environment(**FAST), tmp_path / "file" / "cache") as daemon:
        before = daemon.models["net"]
        assert before["kernels"] == {"cuda": 1}
        after = daemon.reload()["models"]["net"]
        assert (after["version"], after["timed_ms"]) == (before["version"], before["timed_ms"])
        assert mock.events("tensorc")["build"] == 1


@pytest.mark.parametrize("settings", [{"target": "cuda"}, {"fallback": False}])
def test_a_gpu_that_is_asked_for_is_not_timed(mock, tmp_path, settings):
    model = save_model(tmp_path / "net.onnx", "g (float[4] x) => (float[4] y) { y = Add(x, x) }")
    with serve(model, mock.environment(**SLOW), tmp_path / "cache", **settings) as daemon:
        assert daemon.models["net"]["kernels"] == {"cuda": 1}
        assert "timed_ms" not in daemon.models["net"]
