"""tensorc --quantize, judged by ONNX Runtime's float answers and by its own quantiser."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest

from tests.support import vta
from tests.support.daemon import BIN, Daemon, relative_error, run
from tests.support.models import (
    DIGIT_SAMPLE,
    DIGITS,
    onnxruntime_session,
    random_tensor,
    save_model,
)
from tests.support.pictures import saved, scene
from tests.support.quantize import quantize_model, unfused_session

SHAPE = (1, 16, 12, 12)
NETWORK = """net (float[1, 16, 12, 12] x) => (float[1, 10] y) {
    [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w0)
    [norm] n = BatchNormalization(a, gain, shift, mean, variance)
    r = Relu(n)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    [wide] b = Conv<pads = [1, 1, 1, 1]>(p, w1, b1)
    s = Add(b, p)
    t = Relu(s)
    [depthwise] d = Conv<group = 32, pads = [1, 1, 1, 1]>(t, w2)
    c = Clip(d, zero, six)
    g = GlobalAveragePool(c)
    f = Flatten(g)
    [head] y = Gemm<transB = 1>(f, w3)
}"""


def save_samples(folder, arrays):
    folder.mkdir()
    for i, array in enumerate(arrays):
        np.save(folder / f"{i:02}.npy", array)
    return folder


def inputs_of(count, first_seed=0, shape=SHAPE):
    return [random_tensor(*shape, seed=100 + first_seed + i) for i in range(count)]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    shapes = {"w0": (32, 16, 3, 3), "w1": (32, 32, 3, 3), "w2": (32, 1, 3, 3), "w3": (10, 32)}
    weights = {
        name: random_tensor(*shape, seed=i) / np.float32(np.prod(shape[1:]) ** 0.5)
        for i, (name, shape) in enumerate(shapes.items())
    }
    vectors = dict(zip(["gain", "shift", "mean", "b1"], random_tensor(4, 32), strict=True))
    vectors["gain"][0] = vectors["shift"][0] = 0  # a dead channel
    vectors["gain"][1] = 1e-12  # and one that is all bias
    save_samples(folder / "samples", inputs_of(16))
    constants = {"variance": np.ones(32, np.float32), "zero": np.float32(0), "six": np.float32(6)}
    return save_model(folder / "net.onnx", NETWORK, **weights, **vectors, **constants)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def quantize(tmp_path, cache):
    def call(model, samples, *options, **settings):
        return run("tensorc", *([model] if model else []), "--quantize", samples, "-o",
                   tmp_path / "int8.json", "--cache-dir", cache, *options, **settings)  # fmt: skip

    return call


def operators_in(path):
    return [node["name"] for node in json.loads(path.read_text())["nodes"] if "inputs" in node]


def error_on(arrays, infer, model):
    reference = onnxruntime_session(model)
    return relative_error(
        np.array([infer({"x": x}) for x in arrays]),
        np.array([reference({"x": x})["y"] for x in arrays]),
    )


def test_it_beats_onnx_runtime_on_the_int8_kernels(network, quantize, tmp_path, cache):
    report = json.loads(quantize(network, network.with_name("samples"), "--json").stdout)
    path, others = tmp_path / "int8.json", inputs_of(16, 16)
    with Daemon(path, cache=cache) as daemon:
        seen, unseen = (
            error_on(arrays, lambda inputs: daemon.infer("int8", inputs)["y"], network)
            for arrays in (inputs_of(16), others)
        )
    samples = [{"x": x} for x in inputs_of(16)]
    theirs = unfused_session(quantize_model(network, tmp_path / "theirs.onnx", samples=samples))
    assert unseen < error_on(others, lambda inputs: theirs.run(None, inputs)[0], network) < 0.05
    assert report["outputs"] == [{"name": "y", "error": pytest.approx(seen, rel=0.01)}]
    assert {layer["name"] for layer in report["layers"]} == {"stem", "wide", "depthwise", "head"}
    operators = operators_in(path)
    assert "qnn.add" in operators and operators.count("qnn.quantize") == 2
    assert not {"nn.conv2d", "nn.dense"} & set(operators)
    assert path.with_suffix(".params").stat().st_size < 0.4 * network.stat().st_size
    assert "int8 direct" in run("tensorc", path, "--emit", "schedule").stdout


def test_for_vta_all_runs_there_with_few_alu_steps(network, quantize, tmp_path, cache):
    path, steps = tmp_path / "int8.json", {}
    for target in "cpu", "vta":
        quantize(network, network.with_name("samples"), "--target", target)
        listing = run("tensorc", path, "--emit", "vta").stdout
        steps[target] = dict(re.findall(r"// (\S+): tiles.*\n.* (\d+) ALU steps", listing)[::-1])
    for first in "vta.conv2d", "vta.add":
        assert int(steps["vta"][first]) < 0.5 * int(steps["cpu"][first])
    assert operators_in(path).count("qnn.requantize") == 4  # the head's sums are not rounded
    models = {target: {"path": path, "target": target} for target in steps}
    with Daemon(config={"vta": vta.vta_section(tmp_path), "models": models}, cache=cache) as daemon:
        inputs = {"x": inputs_of(1)[0]}
        np.testing.assert_equal(daemon.infer("vta", inputs), daemon.infer("cpu", inputs))
        assert error_on(inputs_of(4, 16), lambda x: daemon.infer("vta", x)["y"], network) < 0.04
        reasons = {node["reason"].split(":")[0] for node in daemon.models["vta"]["fallbacks"]}
    assert reasons <= {"layout", "vta has no pattern for qnn.broadcast_quantize",
                       "vta has no pattern for qnn.broadcast_dequantize"}  # fmt: skip


def test_the_worst_layer_is_named_and_can_stay_in_float(quantize, tmp_path):
    text = """net (float[8, 32] x) => (float[8, 32] y) {
        [first] a = MatMul(x, w0)
        [fragile] b = MatMul(a, w1)
        [last] y = MatMul(b, w2)
    }"""
    w0, w1, w2 = random_tensor(3, 32, 32)
    w0[:, 0], w1[0] = 0, 1000  # huge weights that never count
    model = save_model(tmp_path / "net.onnx", text, w0=w0, w1=w1, w2=w2)
    samples = save_samples(tmp_path / "samples", inputs_of(4, shape=(8, 32)))
    before = re.findall(r"([\d.]+)%  (\S+)", quantize(model, samples).stdout)
    assert [name for _, name in before[:2]] == ["y", "fragile"] and float(before[1][0]) > 50
    after = quantize(model, samples, "--keep-float", "frag*").stdout
    assert "Kept in float: fragile" in after and float(re.search(r"([\d.]+)%  y", after)[1]) < 3
    assert operators_in(tmp_path / "int8.json").count("nn.dense") == 1
    for name, cause in ("fragil", 'nearest name is "fragile"'), ("*", "every layer is kept"):
        assert cause in quantize(model, samples, "--keep-float", name, check=False).stderr


def test_a_rare_outlier_is_clipped_and_biases_are_corrected(quantize, tmp_path, cache):
    weights = np.full((256, 4), 0.3 / 127, np.float32)  # these round to 0
    weights[0] = 1
    text = "net (float[4096, 256] x) => (float[4096, 4] y) { y = Gemm(x, w, b) }"
    model = save_model(tmp_path / "net.onnx", text, w=weights, b=np.ones(4, np.float32))
    x = np.random.default_rng(0).random((4096, 256), np.float32)
    x[0, 1] = 8
    quantize(model, save_samples(tmp_path / "samples", [x]))
    with Daemon(tmp_path / "int8.json", cache=cache) as daemon:
        errors = (daemon.infer("int8", {"x": x})["y"] - x @ weights - 1)[1:]
    # Uncorrected they would be 0.3 off, and the outlier would make their spread 0.014.
    assert abs(errors.mean()) < 0.003 and errors.std() < 0.0125


def test_rounding_errors_cancel_within_a_window(quantize, tmp_path):
    text = "net (float[1, 8, 12, 12] x) => (float[1, 16, 10, 8] y) { y = Conv(x, w) }"
    w = random_tensor(16, 8, 3, 5)
    w[:, 0] *= 20  # these set the scale, and meet only zeros
    model = save_model(tmp_path / "net.onnx", text, w=w)
    # Rows of one value, as NumPy's float64 and in Fortran's order.
    rows = np.float64(random_tensor(16, 1, 8, 12, 1, seed=1)).repeat(12, -1)
    rows[:, :, 0] = 0
    samples = save_samples(tmp_path / "samples", map(np.asfortranarray, rows))
    report = json.loads(quantize(model, samples, "--json").stdout)
    steps = abs(w).max((1, 2, 3), keepdims=True) / 127
    by_nearest = relative_error((np.round(w / steps) * steps)[:, 1:].sum(-1), w[:, 1:].sum(-1))
    assert report["outputs"][0]["error"] < 0.6 * by_nearest


def test_a_term_spends_no_range_on_what_relu_hides(quantize, tmp_path):
    text = """net (float[64, 8] x) => (float[64, 8] y) {
        a = Gemm(x, w, b)
        c = MatMul(x, v)
        s = Add(a, c)
        r = Relu(s)
        y = MatMul(r, w)
    }"""
    b = np.float32([-300, 0, 0, 0, 0, 0, 0, 0])
    model = save_model(tmp_path / "net.onnx", text,
                       w=random_tensor(8, 8), v=random_tensor(8, 8, seed=1), b=b)  # fmt: skip
    samples = save_samples(tmp_path / "samples", inputs_of(2, shape=(64, 8)))
    # With a range that reached -300, it would be 10%.
    assert json.loads(quantize(model, samples, "--json").stdout)["outputs"][0]["error"] < 0.025


def test_several_inputs_with_free_dimensions(quantize, tmp_path, cache):
    text = """net (int64[n] ids, float[n, 8] extra) => (float[n, 4] y, int64[n] best) {
        e = Gather(table, ids)
        s = Add(e, extra)
        y = MatMul(s, w)
        best = ArgMax<axis = 1, keepdims = 0>(y)
    }"""
    weights = {"table": random_tensor(20, 8), "w": random_tensor(8, 4, seed=1)}
    model, samples = save_model(tmp_path / "net.onnx", text, **weights), tmp_path / "samples"
    inputs = {"ids": np.arange(20), "extra": random_tensor(20, 8, seed=2)}
    for sample in "ab":
        (samples / sample).mkdir(parents=True)
        for name, array in inputs.items():
            np.save(samples / sample / f"{name}.npy", array)
    report = quantize(model, samples).stdout
    assert '"extra" is now fixed at [20, 8]' in report and "best (the share" in report
    with Daemon(tmp_path / "int8.json", cache=cache) as daemon:
        got = daemon.infer("int8", inputs)["y"]
    assert relative_error(got, onnxruntime_session(model)(inputs)["y"]) < 0.02

    def complaint(*options):
        return quantize(model, samples, *options, check=False).stderr

    assert re.search(r"a/ids.npy: its shape is \[20\].* \[5\]", complaint("--shape", "ids=5"))
    np.save(samples / "b" / "ids.npy", np.arange(7))
    assert re.search(r"b/ids.npy: its shape is \[7\].* \[20\]", complaint())
    (samples / "b" / "ids.npy").unlink()
    assert re.search(r"b/ids.npy.*No such file", complaint())
    np.save(samples / "0.npy", np.arange(20))
    assert "0.npy: the model has 2 inputs" in complaint()


def test_pictures_are_prepared_as_the_config_says(quantize, tmp_path, cache):
    text = """net (float[1, 3, 16, 16] x) => (float[1, 8] y) {
        a = Conv(x, w)
        y = ReduceMean<axes = [2, 3], keepdims = 0>(a)
    }"""
    model = save_model(tmp_path / "net.onnx", text, w=random_tensor(8, 3, 3, 3) / 200)
    (pictures := tmp_path / "pictures").mkdir()
    (pictures / "a.JPG").write_bytes(saved(scene(64, 48)))
    (pictures / "b.png").write_bytes(saved(scene(20, 30), "PNG"))
    (pictures / "notes.txt").write_text("")
    entry = {"path": str(model), "task": "classify", "image": {"scale": 1, "channels": "bgr"}}
    (config := tmp_path / "tensord.yaml").write_text(json.dumps({"models": {"net": entry}}))
    result = quantize(None, pictures, "--config", config)
    assert "channels: bgr, scale: 1," in result.stdout and "notes.txt" in result.stderr
    x = np.float32(scene(16, 16)).transpose(2, 0, 1)[None, ::-1]  # up to 255, as calibrated
    with Daemon(tmp_path / "int8.json", cache=cache) as daemon:
        assert error_on([x], lambda inputs: daemon.infer("int8", inputs)["y"], model) < 0.02
    kernels = run("tensorc", tmp_path / "int8.json", "--emit", "schedule").stdout
    assert "quantize + transpose + qnn.conv2d" in kernels
    (pictures / "c.png").write_bytes(b"not a picture")
    assert "c.png: " in quantize(model, pictures, check=False).stderr


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.ones((1, 16, 12), np.float32), "its shape is [1, 16, 12], but the model takes"),
        (np.ones(SHAPE, np.uint8), 'it is uint8, but input "x" is float32'),
        (np.full(SHAPE, 1e300), "element 0 is not finite: it is an infinity"),
        (np.full(SHAPE, np.nan, np.float32), "element 0 is not finite: it is NaN"),
        (np.full(SHAPE, -np.inf, np.float32), "element 0 is not finite: it is an infinity"),
        (np.full(SHAPE, 3e38, np.float32), "the model makes values of it that are not finite"),
    ],
)
def test_a_bad_sample_is_refused_by_name_and_nothing_is_written(
    network, quantize, tmp_path, bad, cause
):
    files = [tmp_path / "int8.json", tmp_path / "int8.params"]
    for file in files:
        file.write_text("earlier")
    samples = save_samples(tmp_path / "samples", [*inputs_of(1), bad])
    result = quantize(network, samples, check=False)
    assert result.returncode == 1 and f"01.npy: {cause}" in result.stderr
    assert [file.read_text() for file in files] == ["earlier"] * 2


def test_other_mistakes_are_explained(network, quantize, tmp_path):
    samples = network.with_name("samples")
    assert re.search(r"absent.*No such file", quantize(network, "absent", check=False).stderr)
    assert "has no samples" in quantize(network, tmp_path, check=False).stderr
    assert "needs -o" in run("tensorc", network, "--quantize", samples, check=False).stderr
    text = "net (float[1, 16, 12, 12] x) => (float[1, 16, 12, 12] y) { y = Relu(x) }"
    relu = save_model(tmp_path / "relu.onnx", text)
    assert "nothing to quantise" in quantize(relu, samples, check=False).stderr
    zeros = save_samples(tmp_path / "zeros", [np.zeros(SHAPE, np.float32)])
    assert 'only zeros at "x"' in quantize(network, zeros).stderr
    run("tensorc", network, "--emit", "graph-json", "-o", own := tmp_path / "int8.json")
    assert "is a file of the float model" in quantize(own, samples, check=False).stderr
    own.unlink()
    own.mkdir()
    params = own.with_suffix(".params").read_bytes()
    assert "Is a directory" in quantize(network, samples, check=False).stderr
    assert own.with_suffix(".params").read_bytes() == params


def test_a_terminal_gets_a_progress_bar_for_graph_json_too(tmp_path):
    samples = save_samples(tmp_path / "samples", [np.load(DIGIT_SAMPLE)] * 2)
    ours, theirs = pty.openpty()
    command = [BIN / "tensorc", DIGITS, "--quantize", samples, "-o", tmp_path / "int8.json"]
    report = json.loads(subprocess.check_output([*command, "--json"], stderr=theirs, timeout=600))
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"Calibrating +\[#{15} {15}\] 1/2", shown)
    assert 0 < report["outputs"][0]["error"] < 0.03


def save_dense(folder, weights):
    depth, width = weights.shape
    text = f"net (float[1, {depth}] x) => (float[1, {width}] y) {{ y = MatMul(x, w) }}"
    return save_model(folder / "net.onnx", text, w=weights)


def test_vta_runs_a_deep_dense_layer_or_says_why_not(tmp_path, cache):
    def deep(weights):
        return quantize_model(save_dense(tmp_path, weights), tmp_path / "deep.onnx")

    path, x = deep(random_tensor(40_000, 4)), random_tensor(1, 40_000, seed=1)
    config = {"models": {"net": {"path": path, "target": "vta", "fallback": False}}}
    with Daemon(config=config, cache=cache) as daemon:
        got = daemon.infer("net", {"x": x})["y"]
    assert relative_error(got, unfused_session(path).run(None, {"x": x})[0]) < 0.01
    result = run("tensorc", deep(np.ones((70_000, 4), np.float32)), "--emit", "vta", check=False)
    assert "its sums of 70000 products can overflow int32" in result.stderr
