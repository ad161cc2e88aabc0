"""If, Loop, Scan and sequences, against ONNX Runtime."""

import json

import numpy as np
import pytest

from tests.support.daemon import Daemon, encode_inference, refusal, run
from tests.support.gpu import pocl
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.node_tests import difference

ROW = np.array([1, -2, 3, 4], np.float32)


def collecting(item, after, outputs):
    """A loop of n rounds that adds `item`, made from x and the round's number, to s."""
    return f"""g (int64 n, float[2, 6] x) => ({outputs})
      <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64 last = {{-1}}, int64 first = {{0}}> {{
        none = SequenceEmpty()
        s = Loop(n, , none) <body = b (int64 i, bool go, seq(float) t) => (bool on, seq(float) u) {{
            on = Identity(go)
            at = Unsqueeze(i, zero)
            end = Add(at, one)
            {item}
            u = SequenceInsert(t, item)
        }}>
        {after}
    }}"""


ROUNDS = [{"n": np.array(n), "x": random_tensor(2, 6)} for n in (1, 2, 5)]

# Each is a model, and requests to send to it.
GRAPHS = {
    "a flag picks a branch of another shape": (
        """g (bool c, float[4] x) => (float[n] y) {
            y = If(c) <then_branch = a () => (float[4] t) { t = Neg(x) },
                       else_branch = b () => (float[8] e) { e = Concat<axis = 0>(x, x) }>
        }""",
        [{"c": np.array(c), "x": ROW} for c in (True, False, True)],
    ),
    "the data picks a branch": (
        """g (float[4] x) => (float[4] y) <float zero = {0}> {
            s = ReduceSum<keepdims = 0>(x)
            c = Greater(s, zero)
            y = If(c) <then_branch = a () => (float[4] t) { t = Relu(x) },
                       else_branch = b () => (float[4] e) { e = Exp(x) }>
        }""",
        [{"x": ROW}, {"x": -ROW}],
    ),
    "an index in a branch that is not taken is not checked": (
        """g (float[4] x, float at) => (float y) <float four = {4}> {
            c = Less(at, four)
            i = Cast<to = 7>(at)
            y = If(c) <then_branch = a () => (float t) { t = Gather(x, i) },
                       else_branch = b () => (float e) { e = Identity(at) }>
        }""",
        [{"x": ROW, "at": np.array(at, np.float32)} for at in (2, 99)],
    ),
    "a loop's trip count is an input, and its state grows": (
        """g (int64 n, float[4] x) => (float[m] y, int64[k] steps) {
            y, steps = Loop(n, , x) <body = b (int64 i, bool go, float[p] v)
                                          => (bool on, float[q] w, int64 step) {
                on = Identity(go)
                w = Concat<axis = 0>(v, x)
                step = Identity(i)
            }>
        }""",
        [{"n": np.array(n), "x": ROW} for n in (3, 0, 1)],
    ),
    "the data ends a loop early": (
        """g (float[4] x) => (float[4] y, float[k, 4] seen)
          <int64 n = {6}, bool yes = {1}, float limit = {40}> {
            y, seen = Loop(n, yes, x) <body = b (int64 i, bool go, float[4] v)
                                          => (bool on, float[4] w, float[4] row) {
                w = Add(v, v)
                row = Identity(v)
                top = ReduceMax<keepdims = 0>(w)
                on = Less(top, limit)
            }>
        }""",
        [{"x": ROW * factor} for factor in (1, 100, 0)],
    ),
    "a while loop counts, and fills a sequence": (
        """g (float[4] x) => (float[3, 4] y) <bool yes = {1}, int64 two = {2}> {
            none = SequenceEmpty()
            all = Loop("", yes, none) <body = b (int64 i, bool go, seq(float[4]) s)
                                          => (bool on, seq(float[4]) longer) {
                on = Less(i, two)
                f = Cast<to = 1>(i)
                item = Mul(x, f)
                longer = SequenceInsert(s, item)
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }""",
        [{"x": ROW}],
    ),
    "a tensor is split into a sequence": (
        """g (float[4] x) => (float[n] y, int64 count) <int64 three = {3}, int64 last = {-1}> {
            parts = SplitToSequence(x, three)
            tail = SequenceAt(parts, last)
            head = SequenceErase(parts)
            count = SequenceLength(head)
            both = SequenceConstruct(tail, x)
            y = ConcatFromSequence<axis = 0>(both)
        }""",
        [{"x": ROW}],
    ),
    "a scan runs backwards along the second axis": (
        """g (float[2] s, float[2, 5] x) => (float[2] total, float[2, 5] y) {
            total, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] a, float[2] row) => (float[2] next, float[2] out) {
                    next = Add(a, row)
                    out = Mul(next, row)
                }>
        }""",
        [{"s": ROW[:2], "x": random_tensor(2, 5)}],
    ),
    "a branch is wrong for these shapes, and is not taken": (
        """g (bool c, float[4] x) => (float[] y) <int64[1] three = {3}> {
            y = If(c) <then_branch = a () => (float[] t) { t = Reshape(x, three) },
                       else_branch = b () => (float[] e) { e = Neg(x) }>
        }""",
        [{"c": np.array(False), "x": ROW}],
    ),
    "a branch needs rows, and is taken only if there are some": (
        """g (float[n] x) => (float[m] y) <int64 zero = {0}, int64[1] at = {0}> {
            count = Size(x)
            c = Equal(count, zero)
            y = If(c) <then_branch = a () => (float[] t) { t = Identity(x) },
                       else_branch = b () => (float[] e) { f = Gather(x, at) e = Sub(x, f) }>
        }""",
        [{"x": ROW[:n]} for n in (4, 0, 1)],
    ),
    "a free dimension is squeezed if it is 1": (
        """g (float[2, n] x) => (float[] y) <int64 one = {1}, int64[1] axis = {1}> {
            s = Shape(x)
            n = Gather(s, one)
            c = Equal(n, one)
            z = If(c) <then_branch = a () => (float[] t) { t = Squeeze(x, axis) },
                       else_branch = b () => (float[] e) { e = Identity(x) }>
            y = Softmax<axis = -1>(z)
        }""",
        [{"x": random_tensor(2, n)} for n in (1, 3, 1)],
    ),
    "loops and a branch nest, and swap their values": (
        """g (int64 n, float[4] x, float[4] z) => (float[4] y, float[4] w, float[k, 4] rows)
          <float zero = {0}> {
            y, w, rows = Loop(n, , x, z) <body = b (int64 i, bool go, float[4] p, float[4] q)
                                          => (bool on, float[4] p2, float[4] q2, float[4] row) {
                on = Identity(go)
                q2 = Identity(p)
                p2 = Loop(i, , q) <body = c (int64 j, bool go2, float[4] v)
                                        => (bool on2, float[4] u) {
                    on2 = Identity(go2)
                    s = ReduceSum<keepdims = 0>(v)
                    big = Greater(s, zero)
                    u = If(big) <then_branch = t () => (float[4] a) { a = Sub(v, x) },
                                 else_branch = e () => (float[4] d) { d = Add(v, p) }>
                }>
                row = Mul(p2, z)
            }>
        }""",
        [{"n": np.array(n), "x": ROW, "z": ROW[::-1] + 1} for n in (0, 1, 6, -3)],
    ),
    "a loop drops rows until one is left": (
        """g (float[n] x) => (float[m] y, float[k] means) <int64 one = {1}> {
            count = Size(x)
            start = Greater(count, one)
            y, means = Loop("", start, x) <body = b (int64 i, bool go, float[] v)
                                              => (bool on, float[] w, float mean) {
                mean = ReduceMean<keepdims = 0>(v)
                keep = Greater(v, mean)
                w = Compress(v, keep)
                left = Size(w)
                on = Greater(left, one)
            }>
        }""",
        [{"x": random_tensor(n)} for n in (1, 0, 2, 300)],
    ),
    "rows have a size that the body finds": (
        """g (int64 n, float[4] x) => (int64[k, 1, m] y) {
            y = Loop(n, "") <body = b (int64 i, bool go) => (bool on, int64[1, m] row) {
                on = Identity(go)
                r = Relu(x)
                places = NonZero(r)
                row = Add(places, i)
            }>
        }""",
        [{"n": np.array(3), "x": ROW * sign} for sign in (1, -1, 0)],
    ),
    "a long scan of a free length passes its weights round": (
        """g (float[b, 3] s, float[t, b, 3] x) => (float[b, 3] last, float[t, b, 3] y)
          <float[3, 3] k = {0.1, 0.2, -0.3, 0.5, -0.4, 0.2, 0.3, 0.3, -0.6}> {
            last, unused, y = Scan(s, k, x) <num_scan_inputs = 1,
                body = b (float[] h, float[] m, float[] row)
                      => (float[] h2, float[] m2, float[] out) {
                    m2 = Identity(m)
                    p = MatMul(h, m)
                    q = Add(p, row)
                    h2 = Tanh(q)
                    out = Neg(h2)
                }>
        }""",
        [
            {"s": random_tensor(b, 3), "x": random_tensor(t, b, 3)}
            for t, b in [(1, 1), (7, 2), (5000, 1)]
        ],
    ),
    "a short loop changes a rank": (
        """g (float[4] x) => (float[] y) <int64 n = {3}, int64[1] zero = {0}> {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
                on = Identity(go)
                w = Unsqueeze(v, zero)
            }>
        }""",
        [{"x": ROW}],
    ),
    "the data ends a loop whose rounds each need their number": (
        """g (float[4] x, int64 at) => (float[4] y, float[k] tops)
          <int64 n = {3}, bool yes = {1}, float limit = {40}> {
            s = SequenceConstruct(x, limit, x)
            y, tops = Loop(n, yes, x) <body = b (int64 i, bool go, float[4] v)
                                          => (bool on, float[4] w, float top) {
                item = SequenceAt(s, i)
                place = Mul(i, at)
                picked = Gather(x, place)
                w = Sum(v, item, picked)
                top = ReduceMax<keepdims = 0>(w)
                on = Less(top, limit)
            }>
        }""",
        [
            {"x": ROW * f, "at": np.array(at)}
            for f, at in [(1, 3), (100, 99), (-abs(ROW) * ROW**3, 1)]
        ],
    ),
    "a long loop of constants gives an axis": (
        """g (float[4] x) => (float[] y) <int64 n = {101}, int64[1] one = {1}> {
            axis = Loop(n, , one) <body = b (int64 i, bool go, int64[] v) => (bool on, int64[] w) {
                on = Identity(go)
                w = Neg(v)
            }>
            y = Unsqueeze(x, axis)
        }""",
        [{"x": ROW}],
    ),
    "a long loop reads the items of a fixed sequence": (
        """g (float[100, 4] x, float[1, 4] s) => (float[1, 4] y) <int64 n = {100}> {
            rows = SplitToSequence(x)
            y = Loop(n, , s) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
                on = Identity(go)
                row = SequenceAt(rows, i)
                w = Sub(row, v)
            }>
        }""",
        [{"x": random_tensor(100, 4), "s": ROW[None]}],
    ),
    "equal items are stacked and joined": (
        collecting(
            "item = Slice(x, at, end, one)",
            """y = ConcatFromSequence<axis = 1, new_axis = 1>(s)
               z = ConcatFromSequence<axis = 1>(s)""",
            "float[] y, float[] z",
        ),
        ROUNDS,
    ),
    "longer and longer items are joined, read and dropped": (
        collecting(
            "item = Slice(x, zero, end, one)",
            """y = ConcatFromSequence<axis = 1>(s)
               z = SequenceAt(s, last)
               more = SequenceInsert(s, x)
               fewer = SequenceErase(more)
               count = SequenceLength(fewer)
               w = SequenceAt(fewer, first)""",
            "float[] y, float[] z, int64 count, float[] w",
        ),
        ROUNDS,
    ),
    "two sequences grow from one": (
        collecting(
            "f = Cast<to = 1>(i) item = Mul(x, f)",
            """neg = Neg(x)
               a = SequenceInsert(s, x)
               c = SequenceInsert(s, neg)
               y = ConcatFromSequence<axis = 0>(a)
               z = ConcatFromSequence<axis = 0>(c)""",
            "float[] y, float[] z",
        ),
        ROUNDS,
    ),
    "a branch adds to a sequence": (
        """g (float[n, 4] x) => (float[m, 4] y) <float zero = {0}> {
            rows = SplitToSequence<keepdims = 0>(x)
            count = SequenceLength(rows)
            none = SequenceEmpty()
            kept = Loop(count, , none) <body = b (int64 i, bool go, seq(float) s)
                                            => (bool on, seq(float) next) {
                on = Identity(go)
                row = SequenceAt(rows, i)
                sum = ReduceSum<keepdims = 0>(row)
                c = Greater(sum, zero)
                next = If(c) <then_branch = t () => (seq(float) a) { a = SequenceInsert(s, row) },
                              else_branch = e () => (seq(float) d) { d = Identity(s) }>
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(kept)
        }""",
        [{"x": ROW[None]}, {"x": random_tensor(40, 4)}],
    ),
    "a free dimension is split into parts of any length": (
        """g (float[2, n, 3] x, int64 k) => (float[] y, float[] z) <int64 last = {-1}> {
            parts = SplitToSequence<axis = 1>(x, k)
            s = SequenceMap(parts) <body = b (float[] v) => (float[] w) {
                w = Softmax<axis = 1>(v)
            }>
            y = ConcatFromSequence<axis = 1>(s)
            z = SequenceAt(parts, last)
        }""",
        [{"x": random_tensor(2, n, 3), "k": np.array(k)} for n, k in [(7, 3), (6, 2), (2, 5)]],
    ),
    "a sequence of a free length is mapped, and the data picks an item": (
        """g (float[2, n] x, int64 at) => (float[] y, float[] z) {
            columns = SplitToSequence<axis = 1>(x)
            s = SequenceMap(columns, x) <body = b (float[] v, float[] all) => (float[] w) {
                w = Mul(v, all)
            }>
            y = ConcatFromSequence<axis = 0>(s)
            first = ReduceSum<keepdims = 1>(x)
            both = SequenceConstruct(x, first)
            z = SequenceAt(both, at)
        }""",
        [{"x": random_tensor(2, n), "at": np.array(at)} for n, at in [(3, 0), (1, 1), (4, -1)]],
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(tmp_path, name):
    text, requests = GRAPHS[name]
    path = save_model(tmp_path / "m.onnx", text)
    inputs = json.loads(run("tensorc", path, "--describe", "--json").stdout)["inputs"]
    assert not any(port.get("decides_shapes") for port in inputs)
    with Daemon(path) as daemon:
        for inputs in requests:
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


@pytest.mark.parametrize(
    "name",
    ["loops and a branch nest, and swap their values", "a loop drops rows until one is left"],
)
def test_bodies_run_on_a_gpu(tmp_path, name):
    text, requests = GRAPHS[name]
    path = save_model(tmp_path / "m.onnx", text)
    config = {"models": {"m": {"path": path, "target": "opencl"}}}
    with Daemon(config=config, env=pocl(tmp_path)) as daemon:
        for inputs in requests:
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None
        assert daemon.models["m"]["kernels"]["opencl"] > 1


def test_a_profile_sums_the_rounds_of_a_loop(tmp_path):
    text = """g (int64 n, float[r, 8] x) => (float[r, 8] y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {
            on = Identity(go)
            w = MatMul(v, k)
        }>
    }"""
    path = save_model(tmp_path / "m.onnx", text, k=random_tensor(8, 8) / 8)
    with Daemon(path) as daemon:
        body, headers = encode_inference({"n": np.array(5), "x": random_tensor(3, 8)})
        profile = json.loads(daemon.request("POST", "/v2/models/m/profile", body, headers)[1])
    assert sum(kernel["flops"] for kernel in profile["kernels"]) == 5 * 2 * 3 * 8 * 8


def test_a_flag_decides_between_ranks(tmp_path):
    text = """g (bool c, float[4] x) => (float[] y) {
        y = If(c) <then_branch = a () => (float[4] t) { t = Neg(x) },
                   else_branch = b () => (float e) { e = ReduceSum<keepdims = 0>(x) }>
    }"""
    path = save_model(tmp_path / "m.onnx", text)
    with Daemon(path) as daemon:
        for inputs in [{"c": np.array(c), "x": ROW} for c in (True, False)]:
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


def test_the_data_cannot_decide_between_ranks(tmp_path):
    text = """g (float[100] x) => (float[] y) {
        s = ReduceSum<keepdims = 0>(x)
        c = Cast<to = 9>(s)
        y = If(c) <then_branch = a () => (float[100] t) { t = Neg(x) },
                   else_branch = b () => (float e) { e = Neg(s) }>
    }"""
    result = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", check=False)
    assert "a value is either float32[100] or float32[]" in result.stdout


def counting(body):
    return f"""g (int64 n, float[4] x) => (float[m] y) {{
        y = Loop(n, , x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] w) {{
            on = Identity(go)
            {body}
        }}>
    }}"""


# Each is a model that serves n = 2, an n that it does not serve, and why.
FAILURES = {
    "no end": (counting("w = Neg(v)"), 2**62, 'node "y": the loop has not ended within limits'),
    "doubling": (counting("w = Concat<axis = 0>(v, v)"), 40, "more than limits.max_tensor"),
    "a late index": (
        counting("item = Gather(x, i) w = Add(v, item)"),
        5,
        'node "item" (Gather): an index is outside [-4, 4)',
    ),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_loop_that_goes_wrong_fails_that_request_alone(tmp_path, name):
    text, rounds, cause = FAILURES[name]
    path = save_model(tmp_path / "m.onnx", text)
    good = {"n": np.array(2), "x": ROW}
    config = {"models": {"m": {"path": path}}, "limits": {"max_tensor": "1MiB"}}
    with Daemon(config=config) as daemon:
        with refusal(400, cause):
            daemon.infer("m", {"n": np.array(rounds), "x": ROW})
        assert difference(daemon.infer("m", good), onnxruntime_outputs(path, good)) is None


def test_a_branch_that_is_wrong_fails_the_requests_that_take_it(tmp_path):
    text, _ = GRAPHS["a branch is wrong for these shapes, and is not taken"]
    with Daemon(save_model(tmp_path / "m.onnx", text)) as daemon, refusal(400, '"t" (Reshape)'):
        daemon.infer("m", {"c": np.array(True), "x": ROW})


def test_items_that_do_not_fit_together_fail_the_request(tmp_path):
    text = collecting(
        "item = Slice(x, zero, end, one)", "y = ConcatFromSequence<axis = 0>(s)", "float[] y"
    )
    with Daemon(save_model(tmp_path / "m.onnx", text)) as daemon:
        assert daemon.infer("m", ROUNDS[0])["y"].shape == (2, 1)
        with refusal(400, 'node "y"'):
            daemon.infer("m", ROUNDS[1])


def test_an_unrolled_loop_leaves_a_fixed_plan(tmp_path):
    text, _ = GRAPHS["a while loop counts, and fills a sequence"]
    plan = run("tensorc", save_model(tmp_path / "m.onnx", text), "--emit", "plan").stdout
    assert "formulas" not in json.loads(plan)


def test_a_scan_of_a_fixed_length_declares_its_shape(tmp_path):
    text, _ = GRAPHS["a scan runs backwards along the second axis"]
    run("tensorc", save_model(tmp_path / "m.onnx", text), "-o", tmp_path / "m.bundle")
    outputs = json.loads(run("tensorc", tmp_path / "m.bundle", "--describe", "--json").stdout)
    assert [port["shape"] for port in outputs["outputs"]] == [[2], [2, 5]]


def test_a_loop_does_not_pack_a_fixed_sequence_in_each_round(tmp_path):
    text, _ = GRAPHS["a long loop reads the items of a fixed sequence"]
    text = text.replace("<int64 n = {100}>", "").replace("4] s)", "4] s, int64 n)")
    graph = run("tensorc", save_model(tmp_path / "m.onnx", text), "--emit", "imported").stdout
    outside, body = graph.split("= loop(")
    assert "concatenate" in outside and "concatenate" not in body


ENDS_EARLY = GRAPHS["the data ends a loop early"]
WITHOUT_ROWS = ENDS_EARLY[0].replace(", float[k, 4] seen", "").replace("y, seen", "y")
WITHOUT_STEPS = {
    "an early end": (
        WITHOUT_ROWS.replace(", float[4] row", "").replace("row = Identity(v)", ""),
        ENDS_EARLY[1],
    ),
    **{
        name: GRAPHS[name]
        for name in [
            "the data picks a branch",
            "an index in a branch that is not taken is not checked",
            "a scan runs backwards along the second axis",
            "a long loop reads the items of a fixed sequence",
        ]
    },
}


def as_graph_json(path, *options, check=True):
    output = path.with_suffix(".json")
    return run("tensorc", path, "--emit", "graph-json", "-o", output, *options, check=check)


@pytest.mark.parametrize("name", WITHOUT_STEPS)
def test_graph_json_computes_both_branches_and_every_round(tmp_path, name):
    text, requests = WITHOUT_STEPS[name]
    as_graph_json(path := save_model(tmp_path / "m.onnx", text))
    with Daemon(tmp_path / "m.json") as daemon:
        for inputs in requests:
            assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


def test_graph_json_and_c_take_a_trip_count_as_a_value(tmp_path):
    path = save_model(tmp_path / "m.onnx", counting("w = Concat<axis = 0>(v, x)"))
    assert "is not known to end within 4096 rounds" in as_graph_json(path, check=False).stderr
    assert "output_y: float32[284]" in run("tensorc", path, "--emit=c", "--value=n=70").stdout
    as_graph_json(path, "--value", "n=3")
    inputs = {"n": np.array(3), "x": ROW}
    with Daemon(tmp_path / "m.json") as daemon:
        assert difference(daemon.infer("m", inputs), onnxruntime_outputs(path, inputs)) is None


def test_check_lists_the_operators_of_every_branch(tmp_path):
    text = """g (float[4] x) => (float[4] y) <bool c = {1}> {
        y = If(c) <then_branch = a () => (float[4] t) { t = Foo(x) },
                   else_branch = b () => (float[4] e) { f = Bar(x) e = Baz(f) }>
    }"""
    listed = run("tensorc", save_model(tmp_path / "m.onnx", text), "--check", check=False).stdout
    assert all(f"the operator {op} is not supported" in listed for op in ("Foo", "Bar", "Baz"))
