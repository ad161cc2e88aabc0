"""A bundle has the general program, and one for each set of shapes that tensorc was given."""

import json
import shutil

import numpy as np
import pytest

from tests.support.daemon import BIN, Daemon, refusal, relative_error, run
from tests.support.models import onnxruntime_outputs, random_tensor, save_model

WEIGHT_BYTES = 512 * 1024 * 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = """g (float[N, 512] x, float[M, 1024] z) => (float[K, 1024] y) {
        product = MatMul(x, w)
        y = Concat<axis = 0>(product, z)
    }"""
    return save_model(tmp_path_factory.mktemp("model") / "m.onnx", text, w=random_tensor(512, 1024))


@pytest.fixture(scope="module")
def without_compiler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    shutil.copy(BIN / "tensord", folder)
    return folder


def shape_options(*words):
    return [f"--shape={word}" for word in words]


def programs_of(bundle):
    return json.loads(run("tensorc", bundle, "--describe", "--json").stdout)["programs"]


def assert_answers(daemon, model, rows, more):
    inputs = {"x": random_tensor(rows, 512), "z": random_tensor(more, 1024)}
    want = onnxruntime_outputs(model, inputs)["y"]
    assert relative_error(daemon.infer("m", inputs)["y"], want) < 1e-5


@pytest.mark.parametrize(
    ("words", "specialised"),
    [
        ([], []),
        (["x=2x512", "x=30x512", "z=1x1024", "z=3x1024"], [(2, 1), (30, 3)]),
        (["x=2x512", "z=3x1024", "x=30x512"], [(2, 3), (30, 3)]),
        (["x=2x512", "x=2x512"], [(2, -1)]),
    ],
)
def test_a_daemon_with_no_compiler_serves_any_shape(
    model, without_compiler, tmp_path, words, specialised
):
    bundle = tmp_path / "m.bundle"
    assert not run("tensorc", model, *shape_options(*words), "-o", bundle).stderr
    listed = [{"x": [rows, 512], "z": [more, 1024]} for rows, more in [*specialised, (-1, -1)]]
    assert programs_of(bundle) == listed
    assert "program: x [-1, 512], z [-1, 1024]" in run("tensorc", bundle, "--describe").stdout
    assert WEIGHT_BYTES < bundle.stat().st_size < WEIGHT_BYTES * 1.3
    with Daemon(bundle, programs=without_compiler) as daemon:
        for rows, more in [(2, 1), (2, 3), (30, 3), (1, 0), (17, 4)]:
            assert_answers(daemon, model, rows, more)
        status = daemon.models["m"]
        assert status["shapes"]["general"] and status["memory_bytes"] < WEIGHT_BYTES * 1.9
        assert sorted(map(str, status["shapes"]["specialised"])) == sorted(map(str, listed[:-1]))


def test_the_general_program_can_be_left_out(model, tmp_path):
    bundle, options = tmp_path / "m.bundle", shape_options("x=2x512", "x=3x512", "z=1x1024")
    run("tensorc", model, *options, "--no-general", "-o", bundle)
    with Daemon(bundle) as daemon:
        assert [port["shape"] for port in daemon.get("/v2/models/m")["inputs"]] == [
            [-1, 512],
            [1, 1024],
        ]
        assert daemon.models["m"]["shapes"]["reason"] == "the bundle has no general program"
        run("tensorctl", "--socket", daemon.socket, "bench", "m", "--requests", "1")
        for rows in [2, 3]:
            assert_answers(daemon, model, rows, 1)
        with refusal(400, "takes only x [2, 512], z [1, 1024]; x [3, 512], z [1, 1024]"):
            assert_answers(daemon, model, 4, 1)


def test_a_model_with_no_general_program_gets_its_shapes_and_a_warning(tmp_path):
    model = save_model(tmp_path / "m.onnx", "g (float[] x) => (float[] y) { y = Neg(x) }")
    bundle = tmp_path / "m.bundle"
    failed = run("tensorc", model, "-o", bundle, check=False)
    assert failed.returncode == 1 and "--shape" in failed.stderr and not bundle.exists()
    warning = run("tensorc", model, *shape_options("x=3", "x=2x2"), "-o", bundle).stderr
    assert "no general program" in warning and "how many dimensions" in warning
    with Daemon(bundle) as daemon:
        for x in [random_tensor(3), random_tensor(2, 2)]:
            np.testing.assert_array_equal(daemon.infer("m", {"x": x})["y"], -x, strict=True)


def test_values_that_were_compiled_in_choose_the_program(tmp_path):
    text = """g (float[2, 3] x, int64[1] axes) => (float[K] y) {
        y = ReduceSum<keepdims = 0>(x, axes)
    }"""
    model, bundle = save_model(tmp_path / "m.onnx", text), tmp_path / "m.bundle"
    run("tensorc", model, "--value=axes=0", "--value=axes=1", "--no-general", "-o", bundle)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    with Daemon(bundle) as daemon:
        for axis in [0, 1]:
            y = daemon.infer("m", {"x": x, "axes": np.array([axis])})["y"]
            np.testing.assert_array_equal(y, x.sum(axis), strict=True)
        with refusal(400, "axes [1] = 0"):
            daemon.infer("m", {"x": x, "axes": np.array([-1])})


def test_a_stage_shows_one_program(model):
    assert "x[0]" in run("tensorc", model, "--emit", "graph").stdout
    options = shape_options("x=2x512", "x=7x512", "z=1x1024")
    shown = run("tensorc", model, "--emit", "graph", *options)
    assert "[8, 1024]" in shown.stdout and "x[0]" not in shown.stdout
    assert "the last of the 2 sets" in shown.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (shape_options("x=1x512", "x=2x512", "x=3x512", "z=1x1024", "z=2x1024"), "3 sets"),
        (shape_options("x=1x512", "x=2x511"), "[2, 511]"),
        (["--no-general"], "leaves no program"),
        (["--only-general", "--shape=x=1x512"], "cannot go with"),
    ],
)
def test_mistakes_are_explained(model, tmp_path, options, cause):
    result = run("tensorc", model, *options, "-o", tmp_path / "m.bundle", check=False)
    assert result.returncode and cause in result.stderr
