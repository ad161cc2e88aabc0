"""Random operators have no right answer, so their statistics are held to the distributions'."""

import numpy as np
import pytest

from tests.support.daemon import Daemon, run
from tests.support.models import save_model

COUNT = 40000
# Six standard errors, for a variance of 1: no two runs of the test draw the same numbers.
ERROR = 6 / COUNT**0.5
MODEL = f"""g (float[LENGTH] x) => (float[] normal, float[] again, float[] uniform, float[] seeded,
        float[] hits, int32[] classes, float[] dropped, bool[] kept)
    <float[1, 3] odds = {{1, 2, 7}}, float ratio = {{0.2}}, bool training = {{1}}> {{
    normal = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
    again = RandomNormal<shape = [200, 200]>()
    uniform = RandomUniformLike<low = -1.0, high = 3.0>(x)
    seeded = RandomUniform<shape = [{COUNT}], seed = 4.0>()
    hits = Bernoulli(x)
    logits = Log(odds)
    classes = Multinomial<sample_size = {COUNT}>(logits)
    dropped, kept = Dropout(x, ratio, training)
}}"""


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


@pytest.mark.parametrize("length", [str(COUNT), "n"])
def test_distributions_with_new_numbers_for_each_request(tmp_path, length):
    x = np.full(COUNT, 0.25, np.float32)
    with Daemon(save_model(tmp_path / "m.onnx", MODEL.replace("LENGTH", length))) as daemon:
        y, other = daemon.infer("m", {"x": x}), daemon.infer("m", {"x": x})
    z = (y["normal"] - 3) / 2
    assert abs(z.mean()) < ERROR and abs(z.std() - 1) < ERROR
    assert abs((abs(z) < 1).mean() - 0.6827) < ERROR / 2
    counts = np.histogram(y["uniform"], 8, (-1, 3))[0]
    assert counts.sum() == COUNT and abs(counts / COUNT - 1 / 8).max() < ERROR / 2
    assert abs(y["hits"].mean() - 0.25) < ERROR / 2
    assert abs(np.bincount(y["classes"][0]) / COUNT - [0.1, 0.2, 0.7]).max() < ERROR / 2
    assert abs(y["kept"].mean() - 0.8) < ERROR / 2
    assert (y["dropped"] == y["kept"] * x * 1.25).all()

    assert correlation(z[1:], z[:-1]) < ERROR and correlation(z, y["again"]) < ERROR
    assert correlation(y["again"][1:], y["again"][:-1]) < ERROR
    assert correlation(y["uniform"], y["seeded"]) < ERROR
    for name in y:
        assert correlation(y[name], other[name]) < ERROR, name


# The first draw has no input that changes, and the second is within a branch.
LOOP = """g (float[1000] x) => (float[20, 1000] y, float[20, 1000] z) <int64 n = {20}> {
    sum = ReduceSum<keepdims = 0>(x)
    c = Cast<to = 9>(sum)
    y, z = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[] p, float[] q) {
        on = Identity(go)
        p = RandomUniform<shape = [1000]>()
        q = If(c) <then_branch = t () => (float[] a) { a = RandomUniformLike(x) },
                   else_branch = e () => (float[] d) { d = Identity(x) }>
    }>
}"""


def assert_rows_are_independent(*results):
    rows = np.concatenate([rows for outputs in results for rows in outputs.values()])
    assert abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 7 / 1000**0.5


def test_each_round_of_a_loop_draws_new_numbers(tmp_path):
    inputs = {"x": np.ones(1000, np.float32)}
    with Daemon(save_model(tmp_path / "m.onnx", LOOP)) as daemon:
        assert_rows_are_independent(daemon.infer("m", inputs), daemon.infer("m", inputs))


def test_graph_json_draws_its_numbers_from_the_request(tmp_path):
    path = save_model(tmp_path / "m.onnx", LOOP.replace("20", "3"))
    written = run("tensorc", path, "--emit", "graph-json", "-o", tmp_path / "m.json")
    assert written.stderr.count("equal requests get equal answers") == 1
    with Daemon(tmp_path / "m.json") as daemon:
        first, same, other = (
            daemon.infer("m", {"x": np.full(1000, x, np.float32)}) for x in (1, 1, 2)
        )
    assert (first["y"] == same["y"]).all()
    assert_rows_are_independent(first, other)
