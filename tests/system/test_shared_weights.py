"""A model's programs have one copy of its weights between them, and one workspace."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.daemon import IS_SANITIZED, Daemon, relative_error, run
from tests.support.models import onnxruntime_outputs, random_tensor, save_model, set_free
from tests.support.quantize import quantize_model
from tests.system.test_bundles import sections

WEIGHT_BYTES = 48 << 20
SCALE = np.float32(1 / 64)


def save(path, seed=0):
    """One weight is packed, one is used as it is, and one is cut to the input's length."""
    weights = {
        "table": random_tensor(4096, 1024, seed=seed),
        "w": random_tensor(1024, 8192, seed=seed + 1) * SCALE,
        "places": random_tensor(64, 1024, seed=seed + 2),
    }
    text = """net (int64[n] ids) => (float[n, 8192] y) <int64[1] zero = {0}> {
        length = Shape(ids)
        used = Slice(places, zero, length)
        rows = Gather(table, ids)
        x = Add(rows, used)
        y = MatMul(x, w)
    }"""
    save_model(path, text, **weights)
    return weights


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "net.onnx"
    return path, save(path)


def assert_answers(client, weights, length):
    ids = np.arange(length) * 31
    want = (weights["table"][ids] + weights["places"][:length]) @ weights["w"]
    assert relative_error(client.infer("net", {"ids": ids})["y"], want) < 1e-5


def cache_bytes(cache):
    return sum(path.stat().st_size for path in cache.glob("*/*"))


@pytest.mark.parametrize("cache_works", [True, False])
def test_specialisations_add_no_weights_to_the_general_program(tmp_path, model, cache_works):
    path, weights = model
    (tmp_path / "file").touch()
    cache = tmp_path / ("cache" if cache_works else "file/cache")
    for restarted in range(1 + cache_works):
        listed = {"path": path, "shapes": [{"ids": [length]} for length in [1, 12, 33]]}
        with Daemon(config={"models": {"net": listed}}, cache=cache) as daemon:
            for length in [7, 1, 12, 33]:
                assert_answers(daemon, weights, length)
            status = daemon.models["net"]
            assert status["shapes"]["general"] and len(status["shapes"]["specialised"]) == 3
            assert WEIGHT_BYTES < status["memory_bytes"] < WEIGHT_BYTES * 1.1
            assert not restarted or daemon.metric("tensord_kernels_compiled_total") == 0
    assert not cache_works or WEIGHT_BYTES < cache_bytes(cache) < WEIGHT_BYTES * 1.1


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_layout_does_not_follow_the_shape(tmp_path, is_quantized):
    """Alone, these shapes would differ in Winograd's size, or in how int8 weights are packed."""
    text = """net (float[1, 64, 8, 8] x) => (float[1, 256] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)
        p = GlobalAveragePool(a)
        f = Flatten(p)
        y = MatMul(f, d)
    }"""
    weights = {"w": random_tensor(128, 64, 3, 3), "d": random_tensor(128, 256)}
    path = save_model(tmp_path / "net.onnx", text, **weights)
    if is_quantized:
        path = quantize_model(path, tmp_path / "int8.onnx")
    set_free(path, x=[0, 2, 3], y=[0])

    def large_weights(*options):
        run("tensorc", path, "-o", tmp_path / "net.bundle", *options)
        found = sections(tmp_path / "net.bundle").items()
        return {name for (kind, name), data in found if kind == "weight" and len(data) >= 1 << 14}

    shapes = [f"--shape=x={shape}" for shape in ["1x64x2x2", "1x64x56x56", "20x64x7x7"]]
    assert large_weights(*shapes) == large_weights() != set()


def test_sixteen_image_sizes_use_one_workspace(tmp_path):
    text = """net (float[1, 1, h, w] x) => (float[1, 1, 1, 1] y) {
        wide = Conv(x, spread)
        pooled = MaxPool<kernel_shape = [2, 2]>(wide)
        narrow = Conv(pooled, gather)
        y = GlobalMaxPool(narrow)
    }"""
    weights = {"spread": random_tensor(16, 1, 1, 1), "gather": random_tensor(1, 16, 1, 1)}
    model = save_model(tmp_path / "net.onnx", text, **weights)
    listed = [{"x": [1, 1, height, 512]} for height in range(400, 416)]
    with Daemon(config={"models": {"net": {"path": model, "shapes": listed}}}) as daemon:
        memory = []
        for height in range(400, 416):
            inputs = {"x": random_tensor(1, 1, height, 512)}
            want = onnxruntime_outputs(model, inputs)["y"]
            assert relative_error(daemon.infer("net", inputs)["y"], want) < 1e-5
            memory.append(daemon.memory_bytes())
        status = daemon.models["net"]
        assert status["specialisations"] == 17 and status["workspace_bytes"] > 12e6
        assert IS_SANITIZED or memory[-1] - memory[0] < status["workspace_bytes"]


def test_shapes_that_come_at_once_and_a_weight_that_the_cache_lost(tmp_path, model):
    path, weights = model

    def ask(length):
        with daemon.client() as client:
            assert_answers(client, weights, length)

    for _ in range(2):
        with Daemon(path, cache=tmp_path) as daemon, ThreadPoolExecutor() as threads:
            list(threads.map(ask, [5, 6, 9]))
        max((tmp_path / "weights").iterdir(), key=lambda entry: entry.stat().st_size).unlink()


def test_a_new_version_has_its_own_weights(tmp_path):
    path = tmp_path / "net.onnx"
    weights = save(path)
    with Daemon(path) as daemon:
        assert_answers(daemon, weights, 5)
        weights = save(path, seed=5)
        daemon.reload()
        for length in [5, 6]:
            assert_answers(daemon, weights, length)
