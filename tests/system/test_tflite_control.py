"""The TFLite operators that run subgraphs, against LiteRT."""

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal, run
from tests.support.tflite import Model
from tests.support.tflite_network import Network


def call(model, subgraph, inputs, count=1):
    results = [model.tensor("float32", inputs[0].shape) for _ in range(count)]
    options = {"name": "test.block", "decompositionSubgraphIndex": subgraph}
    options["compositeAttributes"] = [0, 0, 0]
    model.node("STABLEHLO_COMPOSITE", inputs, results, "StableHLOComposite", **options)
    return results


def composites(net):
    with net.subgraph() as inner:
        a, b = net.image(3, 4), net.image(3, 4)
        product = net.inner("MUL", [a, b], net.dtype, "Mul")
        net.output(product, net.inner("SUB", [a, np.float32([1, 2, 3, 4])], net.dtype, "Sub"))
    with net.subgraph() as outer:
        a = net.image(3, 4)
        net.output(call(net, inner, call(net, inner, [a, a], 2), 2)[0])
    net.apply(
        "SUB", [*call(net, outer, [net.image(3, 4)]), *call(net, outer, [net.image(3, 4)])], "Sub"
    )


def recurrent_loop(net, steps=5, units=4, first_step=0, stride=1, rounds=None, peeks=False):
    """As Keras writes one: each step cuts the results so far apart, and puts its own between."""

    def carried():
        shapes = [(1, units), (steps, 1, units), (steps, 1, units)]
        return [
            net.input("int32"),
            *(net.input("float32", shape) for shape in shapes),
            net.input("int32"),
        ]

    def joined(parts, dtype):
        return net.inner("CONCATENATION", parts, dtype, "Concatenation")

    def followed_by(number, rest):
        return joined([net.inner("RESHAPE", [number, [1]], "int32"), rest], "int32")

    with net.subgraph() as condition:
        step, *_, end = carried()
        net.output(net.inner("LESS", [step, end], "bool"))
    with net.subgraph() as body:
        step, state, results, x, end = carried()
        weights = net.weights(state, (units, units))
        state = net.inner("FULLY_CONNECTED", [state, *weights], "float32", "FullyConnected")
        state = net.inner("ADD", [state, net.inner("GATHER", [x, step], "float32")], "float32")
        if peeks:
            state = net.inner(
                "ADD", [state, net.inner("GATHER", [results, 0], "float32")], "float32"
            )
        state = net.inner("TANH", [state], "float32")
        later = net.inner("ADD", [step, stride], "int32", "Add")
        before = net.inner("SLICE", [results, [0] * 3, followed_by(step, [-1, -1])], "float32")
        after = net.inner("SLICE", [results, followed_by(later, [0, 0]), [-1] * 3], "float32")
        own = net.inner("RESHAPE", [state, [1, 1, units]], "float32")
        net.output(later, state, joined([before, own, after], "float32"), x, end)
    start = net.random.standard_normal((steps, 1, units), np.float32)
    inputs = [first_step, start[0], start, net.image(steps, 1, units), rounds or steps]
    outputs = [net.tensor(dtype) for dtype in ["int32", *["float32"] * 3, "int32"]]
    net.check(
        "WHILE", inputs, outputs, "While", condSubgraphIndex=condition, bodySubgraphIndex=body
    )


def loops(net):
    recurrent_loop(net)
    recurrent_loop(net, first_step=5)


def long_loops(net):
    """Neither is unrolled: the data decides where one begins, and where the other ends."""
    recurrent_loop(net, first_step=net.fed(2))
    recurrent_loop(net, steps=300, rounds=net.fed(300))


def partial_loops(net):
    """They stop short, skip rows, or read a row that an earlier round wrote."""
    recurrent_loop(net, rounds=net.fed(3))
    recurrent_loop(net, rounds=net.fed(0))
    recurrent_loop(net, stride=2, steps=6, rounds=net.fed(3))
    recurrent_loop(net, first_step=1, rounds=net.fed(5))
    recurrent_loop(net, peeks=True, rounds=net.fed(5))


def branches(net):
    def side(operator, options):
        with net.subgraph() as index:
            a, b = net.image(3, 4), net.image(3, 4)
            net.output(net.inner(operator, [a, b], "float32", options))
        return index

    sides = {
        "thenSubgraphIndex": side("MUL", "Mul"),
        "elseSubgraphIndex": side("CONCATENATION", "Concatenation"),
    }
    for number in [net.fed(0), net.fed(9), 0]:
        inputs = [net.inner("LESS", [number, 5], "bool"), net.image(3, 4), net.image(3, 4)]
        net.check("IF", inputs, [net.tensor("float32")], "If", **sides)


CASES = [
    (composites, "float32"),
    (loops, "float32"),
    (long_loops, "float32"),
    (partial_loops, "float32"),
    (branches, "float32"),
]


@pytest.mark.parametrize(("family", "dtype"), CASES)
def test_operators_match_litert(family, dtype, tmp_path):
    net = Network(dtype)
    family(net)
    net.assert_matches_litert(tmp_path)


def test_the_steps_of_a_loop_share_its_weights(tmp_path):
    net = Network("float32")
    recurrent_loop(net, steps=8, units=256)
    run("tensorc", net.save(tmp_path / "net.tflite"), "-o", tmp_path / "net.bundle")
    assert (tmp_path / "net.bundle").stat().st_size < 2 * (tmp_path / "net.tflite").stat().st_size


def test_a_loop_collects_its_rows_and_builds_its_result_once(tmp_path):
    net = Network("float32")
    recurrent_loop(net, steps=300, rounds=net.fed(300))
    path = net.save(tmp_path / "net.tflite")
    graph = run("tensorc", path, "--emit", "graph").stdout
    body = graph[graph.index("= loop(") : graph.index("\n}")]
    assert "append(" in body and "concatenate(" not in body
    assert "float32[300, 1, 4]" in run("tensorc", path, "--emit", "c").stdout
    run("tensorc", path, "-o", tmp_path / "net.bundle")
    with Daemon(tmp_path / "net.bundle") as daemon:
        assert daemon.get("/v2/models/net")["outputs"][2]["shape"] == [300, 1, 4]


@pytest.mark.parametrize(("steps", "is_unrolled"), [(100, True), (5000, False)])
def test_a_loop_of_a_fixed_length_is_unrolled_unless_it_is_long(tmp_path, steps, is_unrolled):
    net = Network("float32")
    recurrent_loop(net, steps=steps)
    graph = run("tensorc", net.save(tmp_path / "net.tflite"), "--emit", "imported").stdout
    assert ("= loop(" not in graph) == is_unrolled


def problems_of(model, folder):
    checked = run("tensorc", "--check", model.save(folder / "net.tflite"), check=False)
    assert checked.returncode == 1
    return checked.stdout


def test_check_lists_the_operators_of_every_branch(tmp_path):
    net = Network("float32")
    sides = {}
    for side, operator in [("then", "LSH_PROJECTION"), ("else", "SKIP_GRAM")]:
        with net.subgraph() as sides[f"{side}SubgraphIndex"]:
            net.output(net.inner(operator, [net.image(3)], "float32"))
    net.check("IF", [np.array(True), net.image(3)], [net.tensor("float32")], "If", **sides)
    listed = problems_of(net, tmp_path)
    assert "operator LSH_PROJECTION is not" in listed and "operator SKIP_GRAM is not" in listed


def test_a_loop_with_no_end_fails_its_request(tmp_path):
    net = Network("float32")
    recurrent_loop(net, steps=1, first_step=0, stride=0)
    models = {"m": {"path": net.save(tmp_path / "net.tflite")}}
    with Daemon(config={"models": models, "limits": {"max_iterations": 500}}) as daemon:
        (port,) = daemon.get("/v2/models/m")["inputs"]
        with refusal(400, "has not ended within limits.max_iterations, 500"):
            daemon.infer("m", {port["name"]: np.zeros(port["shape"], np.float32)})


def test_a_composite_that_calls_itself_is_refused(tmp_path):
    model = Model()
    model.output(*call(model, 1, [model.input("float32", [2])]))
    with model.subgraph() as itself:
        x = model.input("float32", [2])
        model.output([call(model, itself, [x]) for _ in range(50)][-1][0])
    assert "may nest 8 deep" in problems_of(model, tmp_path)


def test_a_composite_that_changes_state_is_refused(tmp_path):
    model = Model()
    model.output(*call(model, 1, [model.input("float32", [2])]))
    with model.subgraph():
        handle = model.tensor("resource")
        model.node("VAR_HANDLE", [], [handle], "VarHandle", sharedName="last")
        model.node("ASSIGN_VARIABLE", [handle, x := model.input("float32", [2])], [])
        model.output(x)
    assert "changing state inside a composite" in problems_of(model, tmp_path)
