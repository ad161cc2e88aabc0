"""The domains com.microsoft and ai.onnx.ml, against ONNX Runtime and its schemas."""

import json
import os
import re

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tests.support import microsoft_nodes, ml_nodes
from tests.support.daemon import ROOT, Daemon, refusal, run
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.node_tests import difference, node_tests, run_node_tests, serve_each
from tests.support.quantize import unfused_outputs
from tests.support.random_nodes import Dice, Node

KINDS = microsoft_nodes.KINDS + ml_nodes.KINDS

# The parts of the schemas that no random node has. Each has a test below, or is refused.
STRINGS = {"classlabels_strings"}
NOT_GENERATED = {
    "SimplifiedLayerNormalization": {"output 1"},
    "ai.onnx.ml.LabelEncoder": {"keys_strings", "values_strings", "default_string"},
    "ai.onnx.ml.LinearClassifier": STRINGS,
    "ai.onnx.ml.OneHotEncoder": {"cats_strings"},
    "ai.onnx.ml.SVMClassifier": STRINGS,
    "ai.onnx.ml.TreeEnsembleClassifier": STRINGS,
    "ai.onnx.ml.ZipMap": {"classlabels_int64s", *STRINGS, "input 0", "output 0"},
}
ATTENTION = ["Attention", "MultiHeadAttention", "QAttention"]
DECODERS = ["MatMulNBits", "GatherBlockQuantized", "GroupQueryAttention", "RotaryEmbedding"]
DECODERS += ["CausalConvWithState"]
TESTED_ELSEWHERE = {f"com.microsoft.{op}" for op in ATTENTION + DECODERS}


def saved(folder, node, name="node"):
    onnx.save(node.model(), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def problems_of(path):
    return json.loads(run("tensorc", path, "--check", "--json", check=False).stdout)


def parts_of(attributes, inputs, outputs):
    return {*attributes, *(f"input {i}" for i in inputs), *(f"output {i}" for i in range(outputs))}


def parts_used(node):
    inputs = [i for i, x in enumerate(node.inputs) if x is not None]
    return parts_of(node.attributes, inputs, node.outputs)


def chosen_nodes(kind):
    """A short run takes two, and those that use some part of an operator for the first time."""
    seen = set()
    for seed in range(60):
        node = kind(Dice(seed))
        parts = {(node.op, part) for part in parts_used(node)}
        if os.environ.get("TENSORD_LONG") or seed < 2 or parts - seen:
            yield f"seed{seed}", node
        seen |= parts


def within_a_step(got, want):
    """A quantised result that is one step off counts as right."""
    if want.dtype.itemsize > 1 or (got.dtype, got.shape) != (want.dtype, want.shape):
        return got
    return np.where(abs(np.int32(got) - want) <= 1, want, got)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_random_nodes(tmp_path, kind):
    nodes = dict(chosen_nodes(kind))
    cases = {name: (saved(tmp_path, node, name), node.feeds) for name, node in nodes.items()}
    failures = []
    for name, got in serve_each(cases).items():
        want = unfused_outputs(*cases[name])
        if not isinstance(got, str):
            got = difference({y: within_a_step(got[y], want[y]) for y in got}, want)
        if got:
            failures.append(f"{name}: {got}: {str(nodes[name])[:500]}")
    assert not failures, "\n".join(failures)


def supported(folder, schemas):
    """With its input's shape left free, the model is checked without being traced."""
    nodes = [
        onnx.helper.make_node(s.name, [], [], op, domain=s.domain) for op, s in schemas.items()
    ]
    port = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n"])
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "all", [port], [port]))
    onnx.save(model, folder / "all.onnx")
    return set(schemas) - {problem.split('"')[1] for problem in problems_of(folder / "all.onnx")}


def test_the_random_nodes_cover_the_schemas_of_the_documented_operators(tmp_path):
    covered = {op: set(parts) for op, parts in NOT_GENERATED.items()}
    for kind in KINDS:
        for _, node in chosen_nodes(kind):
            covered.setdefault(node.op, set()).update(parts_used(node))
    schemas = sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
    newest = {f"{schema.domain}.{schema.name}".lstrip("."): schema for schema in schemas}
    for op, parts in covered.items():
        schema = newest[op]
        known = parts_of(schema.attributes, range(len(schema.inputs)), len(schema.outputs))
        assert known <= parts, f"{op} is not tested with {known - parts}"
    extensions = {op: s for op, s in newest.items() if s.domain in ("com.microsoft", "ai.onnx.ml")}
    assert supported(tmp_path, extensions) - set(covered) == TESTED_ELSEWHERE
    page = (ROOT / "docs" / "onnx-extensions.md").read_text()
    assert {op.rpartition(".")[2] for op in covered} <= set(re.findall(r"`(\w+)`", page))


def test_the_node_tests_of_onnx():
    tests = [
        test for test in node_tests(("ai.onnx.ml",)) if test.name.startswith("test_ai_onnx_ml")
    ]
    assert len(tests) >= 4
    assert run_node_tests(tests) == ({}, {})


@pytest.mark.parametrize("kind", ["qlinear_conv", "dynamic_matmul", "dynamic_lstm"])
def test_quantised_products_get_the_int8_kernels(tmp_path, kind):
    path = saved(tmp_path, getattr(microsoft_nodes, kind)(Dice(0)))
    assert "int8 direct" in run("tensorc", path, "--emit", "schedule").stdout


def test_one_machines_layout_is_refused_with_advice(tmp_path):
    node = Node("com.microsoft.nchwc.ReorderInput", [random_tensor(1, 16, 2, 2)])
    assert "ORT_ENABLE_EXTENDED" in problems_of(saved(tmp_path, node))[0]


def test_a_token_outside_the_vocabulary_fails_its_request(tmp_path):
    node = microsoft_nodes.embed_norm(Dice(0))
    with Daemon(saved(tmp_path, node)) as daemon, refusal(400, "an index is outside [0, 11)"):
        daemon.infer("node", node.feeds | {"x0": node.feeds["x0"] - 11})


def save_classifier(path, outputs, rest, labels='classlabels_strings = ["b", "c", "a"]'):
    text = f"""net (float[N, 2] x) => ({outputs}) {{
        best, scores = ai.onnx.ml.LinearClassifier<{labels}, intercepts = [0.0, 0.1, 0.2],
            coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], post_transform = "SOFTMAX">(x)
        {rest}
    }}"""
    return save_model(path, text)


def test_a_zip_map_is_served_as_its_matrix_and_a_string_label_as_its_column(tmp_path):
    path = save_classifier(
        tmp_path / "net.onnx",
        "string[N] label, string[N] picked, seq(map(string, float)) maps",
        """label = Cast<to = 8>(best)
        maps = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "c", "a"]>(scores)
        column = ArgMax<axis = 1>(scores)
        row = ai.onnx.ml.ArrayFeatureExtractor(classes, column)
        flat = Constant<value_ints = [-1]>()
        picked = Reshape(row, flat)""",
    )
    model, classes = onnx.load(path), np.array(["b", "c", "a"], object)
    model.graph.initializer.append(onnx.numpy_helper.from_array(classes, "classes"))
    onnx.save(model, path)
    inputs = {"x": random_tensor(20, 2)}
    want = onnxruntime_outputs(path, inputs)
    with Daemon(path) as daemon:
        got = daemon.infer("net", inputs)
        described = daemon.get("/v2/models/net")["outputs"]
    assert list(classes[got["label"]]) == list(classes[got["picked"]]) == list(want["label"])
    np.testing.assert_allclose(got["maps"], [[m[c] for c in classes] for m in want["maps"]], 1e-5)
    assert [output["datatype"] for output in described] == ["INT64", "INT64", "FP32"]
    assert described[2]["shape"] == [-1, 3]
    assert '"label" is served as positions' in run("tensorc", path, "--check").stderr


def test_a_list_of_probabilities_is_served_item_by_item(tmp_path):
    def save(outputs):
        rest = """wide = Concat<axis = 1>(scores, x) lists = SequenceConstruct(scores, wide)
                  "lists.1" = Neg(x)"""
        return save_classifier(tmp_path / "net.onnx", outputs, rest, "classlabels_ints = [4, 5, 6]")

    case = save("int64[N] best, seq(float[]) lists"), {"x": random_tensor(5, 2)}
    want = onnxruntime_outputs(*case)
    want |= {f"lists.{i}": item for i, item in enumerate(want.pop("lists"))}
    assert difference(serve_each({"net": case})["net"], want) is None
    assert "not sequences" in problems_of(save('seq(float[]) lists, float[N, 2] "lists.1"'))[0]


def test_computing_with_string_labels_is_refused(tmp_path):
    path = save_classifier(tmp_path / "net.onnx", "float[N] y", "y = Cast<to = 1>(best)")
    assert "number the classes before fitting" in problems_of(path)[0]


@pytest.mark.parametrize("form", ["strings", "tensor"])
def test_keys_that_are_strings_are_refused(tmp_path, form):
    keys = ["a"] if form == "strings" else onnx.numpy_helper.from_array(np.array(["a"], object))
    attributes = {f"keys_{form}": keys, "values_int64s": [1]}
    node = ml_nodes.node("LabelEncoder", np.array([1]), attributes)
    assert re.search("LabelEncoder.*string", problems_of(saved(tmp_path, node))[0])


def forest_node(**changes):
    dice = Dice(0)
    columns = ml_nodes.numbered_forest(dice, "target", lambda: [(0, 1.0)], trees=1, depth=1)
    attributes = columns | {"n_targets": 1} | changes
    return ml_nodes.node("TreeEnsembleRegressor", ml_nodes.rows(dice), attributes, opset=20)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "go in a circle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has two nodes 1"),
        ({"nodes_featureids": [4, 0, 0]}, "reads feature 4, but the input has 4"),
        ({"target_ids": [0, 1]}, "votes for target 1"),
        ({"nodes_values": [0.0]}, "nodes_values must have 3 items"),
        ({"nodes_modes": ["BRANCH_NEAR", "LEAF", "LEAF"]}, '"BRANCH_NEAR"'),
        ({"shrinkage": 0.1}, 'the attribute "shrinkage"'),
    ],
)
def test_a_damaged_forest_is_refused(tmp_path, changes, cause):
    assert cause in problems_of(saved(tmp_path, forest_node(**changes)))[0]


def test_a_regressor_of_one_target_counts_one_vote_of_each_leaf(tmp_path):
    node = forest_node(target_treeids=[0] * 4, target_nodeids=[1, 1, 2, 2], target_ids=[0] * 4)
    node.attributes["target_weights"] = [1.0, 1.0, 2.0, 5.0]
    case = saved(tmp_path, node), node.feeds
    assert difference(serve_each({"node": case})["node"], onnxruntime_outputs(*case)) is None


def test_tree_ensemble_numbers_its_transforms_as_specified(tmp_path):
    node, cases = ml_nodes.tree_ensemble(Dice(0)), {}
    for code, name in enumerate(["none", "softmax", "logistic"]):
        node.attributes["post_transform"] = code
        cases[name] = (saved(tmp_path, node, name), node.feeds)
    got = {name: outputs["y0"] for name, outputs in serve_each(cases).items()}
    powers = np.exp(got["none"])
    np.testing.assert_allclose(got["softmax"], powers / powers.sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(got["logistic"], powers / (1 + powers), 1e-5)


def test_a_forests_code_does_not_grow_with_it(tmp_path):
    def lines(trees, depth):
        columns = ml_nodes.numbered_forest(Dice(0), "target", lambda: [(0, 1.0)], trees, depth)
        path = saved(tmp_path, forest_node(**columns))
        return run("tensorc", path, "--emit", "loops").stdout.count("\n")

    assert lines(16, 2) == lines(64, 6)
