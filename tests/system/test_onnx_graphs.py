"""Functions, deciding inputs, lengths that depend on the data, and indices."""

import json

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal, run
from tests.support.free_shapes import check_requests
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.node_tests import difference, serve_each

ROW = np.array([1, -2, 3, 4], np.float32)
BOXES = np.abs(random_tensor(1, 30, 4))
SCORES = random_tensor(1, 2, 30, seed=1)

# Each is a model, the inputs whose values decide something, and requests to send to it.
GRAPHS = {
    "functions nest, pass attributes on, and have defaults and optional inputs": (
        """g (float[4] x, int64[2] s) => (float[a, b] y, float[4] z) {
            y = local.Outer<slope = 0.5>(x, s)
            z = local.Inner(x)
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Outer <slope> (v, shape) => (w) {
            u = local.Inner<leak: float = @slope>(v)
            w = Reshape(u, shape)
        }
        <domain: "local", opset_import: ["": 17]>
        Inner <leak: float = 0.25> (v, low) => (w) {
            u = LeakyRelu<alpha: float = @leak>(v)
            w = Clip(u, low)
        }""",
        [],
        [{"x": ROW, "s": np.array(s)} for s in ([2, 2], [-1, 1])],
    ),
    "axes decide, and so does a size beside them": (
        "g (float[2, 2] x, int64[1] a, int64[1] axes) => (y) { y = Slice(x, a, a, axes) }",
        ["a", "axes"],
        [{"x": ROW.reshape(2, 2), "a": np.array([1]), "axes": np.array([axis])} for axis in (0, 1)],
    ),
    "a shape that is read from the data's shape decides nothing": (
        """g (float[n] x) => (float[n] y) {
            s = Shape(x)
            y = ConstantOfShape<value = float[1] {2}>(s)
        }""",
        [],
        [{"x": ROW[:n]} for n in (4, 0, 1)],
    ),
    "a count passes through the operators that follow suppression": (
        """g (float[1, 30, 4] boxes, float[1, 2, 30] scores)
          => (float[n, 5] y, float[m] flat, int64 count, float[k, 5] best)
          <int64[1] most = {9}, float[1] overlap = {0.3}, float[1] least = {0.8}, int64 two = {2},
           int64[1] first = {0}, int64[1] three = {3}, int64[1] axis = {1}, int64[1] all = {-1},
           int64 rows = {0}> {
            chosen = NonMaxSuppression(boxes, scores, most, overlap, least)
            which = Gather<axis = 1>(chosen, two)
            plain = Squeeze(boxes, first)
            corners = Gather(plain, which)
            score = GatherND(scores, chosen)
            column = Unsqueeze(score, axis)
            shares = Softmax(corners)
            y = Concat<axis = 1>(shares, column)
            flat = Reshape(y, all)
            shape = Shape(y)
            count = Gather(shape, rows)
            best = Slice(y, first, three)
        }""",
        [],
        [{"boxes": BOXES, "scores": SCORES + shift} for shift in (0, -1, -9, 9)],
    ),
    "a count is a dimension of other shapes, and two searches of one mask agree": (
        """g (float[4] x) => (float[n, 2] pairs, float[n, 3] ones, float last)
          <int64[1] two = {2}, int64[1] three = {3}, int64[1] all = {-1}, int64 end = {-1},
           float zero = {0}> {
            mask = Greater(x, zero)
            kept = Compress(x, mask)
            again = Compress(x, mask)
            square = Mul(kept, again)
            column = Unsqueeze(square, all)
            wide = Expand(column, two)
            flat = Reshape(wide, all)
            rows = Shape<end = 1>(wide)
            columns = Shape<start = 1>(wide)
            shape = Concat<axis = 0>(rows, columns)
            pairs = Reshape(flat, shape)
            other = Concat<axis = 0>(rows, three)
            filled = ConstantOfShape<value = float[1] {1}>(other)
            ones = Add(filled, column)
            last = Gather(kept, end)
        }""",
        [],
        [{"x": ROW + shift} for shift in (0, -3.5, 9)],
    ),
    "a count on the last axis": (
        "g (float[2, 2] x) => (int64[2, n] y) { r = Relu(x) y = NonZero(r) }",
        [],
        [{"x": ROW.reshape(2, 2) + shift} for shift in (0, -9, 9)],
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(tmp_path, name):
    text, deciding, requests = GRAPHS[name]
    path = save_model(tmp_path / "m.onnx", text)
    inputs = json.loads(run("tensorc", path, "--describe", "--json").stdout)["inputs"]
    assert [port["name"] for port in inputs if port.get("decides_shapes")] == deciding
    with Daemon(path) as daemon:
        for inputs in requests:
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


def test_a_value_makes_an_input_that_gives_sizes_decide(tmp_path):
    path = save_model(
        tmp_path / "m.onnx", "g (float[4] x, int64[2] s) => (y) { y = Reshape(x, s) }"
    )
    graph = run("tensorc", path, "--value", "s=-1,2", "--emit", "graph").stdout
    assert graph.count("float32[2, 2]") == 1
    run("tensorc", path, "--value", "s=-1,2", "-o", bundle := tmp_path / "m.bundle")
    with Daemon(bundle) as daemon:
        for shape in [(-1, 2), (4, 1)]:
            y = daemon.infer("m", {"x": ROW, "s": np.array(shape)})["y"]
            assert np.array_equal(y, ROW.reshape(shape))


# Each would show it, if there were more than the selected rows in `kept`.
MIXES_ROWS = [
    "ReduceSum(kept)",
    "Softmax<axis = 0>(kept)",
    "Add(kept, x)",
    "Concat<axis = 0>(kept, kept)",
    "Slice(kept, zero, last)",
    "CumSum(kept, first)",
    "Reshape(kept, four)",
    "Squeeze(kept)",
    "Trilu(kept)",
    "Tile(kept, twice)",
]


@pytest.mark.parametrize("call", MIXES_ROWS)
def test_an_operator_sees_only_the_selected_rows(tmp_path, call):
    text = f"""g (float[4, 2] x, bool[4] mask) => (y) <int64[1] zero = {{0}},
        int64[1] last = {{-1}}, int64 first = {{0}}, int64[2] four = {{4, -1}},
        int64[2] twice = {{2, 1}}> {{
        kept = Compress<axis = 0>(x, mask)
        y = {call}
    }}"""
    path, masks = save_model(tmp_path / "m.onnx", text), ([1, 0, 0, 1], [1, 1, 1, 1], [1, 1, 0, 1])
    requests = [{"x": random_tensor(4, 2), "mask": np.array(mask, bool)} for mask in masks]
    with Daemon(path) as daemon:
        check_requests(daemon, "m", path, requests)


# The index, i, is [1, 1]; x is [3, 5].
INDEXERS = {
    "Gather": "Gather(x, i)",
    "GatherElements": "GatherElements(x, i)",
    "GatherND": "GatherND(x, i)",
    "ScatterElements": "ScatterElements(x, i, one)",
    "ScatterND": "ScatterND(x, i, row)",
}


@pytest.mark.parametrize("op", INDEXERS)
def test_an_index_out_of_range_fails_that_request_alone(tmp_path, op):
    text = f"g (float[3, 5] x, int64[1, 1] i) => (float[] y) {{ y = {INDEXERS[op]} }}"
    x = random_tensor(3, 5)
    path = save_model(tmp_path / "m.onnx", text, one=x[:1, :1] + 1, row=x[:1] + 1)
    with Daemon(path) as daemon:
        for index in [3, -4, 2**31, 2**32, 2**63 - 1, -(2**63)]:
            with refusal(400, f'node "y" ({op}): an index is outside'):
                daemon.infer("m", {"x": x, "i": np.array([[index]])})
        for index in [2, -3]:
            inputs = {"x": x, "i": np.array([[index]])}
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


def test_wild_coordinates_read_only_the_image(tmp_path):
    wild = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, -1e19, 0], np.float32)
    ones = np.ones((1, 1, 3, 3), np.float32)
    cases = {}
    for padding in ["border", "reflection"]:
        text = f"""g (float[1, 1, 3, 3] x, float[1, 1, 4, 2] at) => (float[1, 1, 1, 4] y) {{
            y = GridSample<mode = "nearest", padding_mode = "{padding}">(x, at)
        }}"""
        path = save_model(tmp_path / f"{padding}.onnx", text)
        cases[padding] = (path, {"x": ones, "at": wild.reshape(1, 1, 4, 2)})
    text = """g (float[1, 1, 3, 3] x, float[2, 4] at) => (float[2, 1, 1, 1] y)
        <int64[2] images = {0, 0}> { y = RoiAlign(x, at, images) }"""
    path = save_model(tmp_path / "regions.onnx", text)
    results = serve_each(cases | {"regions": (path, {"x": ones, "at": wild.reshape(2, 4)})})
    assert (results["border"]["y"] == 1).all() and (results["reflection"]["y"] == 1).all()
    assert (results["regions"]["y"] == 0).all()


def test_check_lists_everything_at_once(tmp_path):
    text = """g (float[n, m] x, string[1] s, bool c) => (float[n] y) {
        [picture] a = ImageDecoder(x)
        [custom] b = local.Unknown(a)
        [narrow] d = Cast<to = 16>(x)
        [sum] total = ArgMax<keepdims = 0>(x)
        [count] steps = CumSum(x, total)
        [call] e = local.Known(x)
        y = If(c) <then_branch = t () => (float[n] p) { [nested] p = StringConcat(x, x) },
                   else_branch = e () => (float[n] q) { q = Neg(x) }>
    }
    <domain: "local", opset_import: ["": 17]>
    Known (v) => (w) { [inner] w = RegexFullMatch(v) }"""
    result = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", check=False)
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        'node "picture": the operator ImageDecoder is not supported',
        'node "custom": the operator local.Unknown is not supported',
        'node "narrow" (Cast): the element type bfloat16 is not supported',
        'node "call/inner": the operator RegexFullMatch is not supported',
        'node "nested": the operator StringConcat is not supported',
        'node "count" (CumSum): a value that must be known at compile time depends on the data '
        'in input "x"',
        'input "s": the element type string is not supported',
    ]


def test_check_also_lists_what_only_the_shapes_show(tmp_path):
    text = """g (float[1, 4, 2, 2] x) => (float[] y, float[] z, float[] w) {
        [even] a = LRN<size = 2>(x)
        y = Relu(a)
        [outside] z = Softmax<axis = 7>(x)
        [picture] w = ImageDecoder(x)
    }"""
    result = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", "--json", check=False)
    named = [problem.split('"')[1] for problem in json.loads(result.stdout)]
    assert named == ["picture", "even", "outside"]


def test_a_function_that_calls_itself_is_refused(tmp_path):
    text = """g (float[1] x) => (float[1] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again (v) => (w) { w = local.Again(v) }"""
    result = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", check=False)
    assert result.returncode == 1 and "nested over 32 deep" in result.stderr


def test_functions_that_multiply_are_refused(tmp_path):
    text = "g (float[1] x) => (float[1] y) { y = local.F0(x) }"
    for i in range(30):
        text += f"""<domain: "local", opset_import: ["local": 1]>
            F{i} (v) => (w) {{ u = local.F{i + 1}(v) w = local.F{i + 1}(u) }}"""
    result = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", check=False)
    assert result.returncode == 1 and "over 262144 nodes" in result.stderr
