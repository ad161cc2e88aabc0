"""Operator-level graph JSON, against the outputs that TVM computed."""

import json

import numpy as np
import pytest

from tests.support.daemon import Daemon, run
from tests.support.tflite_network import Network
from tests.support.tvm import CASES, assert_gives_tvms_outputs


def assert_serves(model, case):
    with Daemon(model) as daemon:
        assert_gives_tvms_outputs(daemon, model.stem, case)


@pytest.mark.parametrize(
    "level", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2)), 3]
)
@pytest.mark.parametrize("name", CASES)
def test_every_level_gives_tvms_outputs(test_data, tmp_path, name, level):
    case = test_data / "tvm" / name
    bundle = tmp_path / "model.bundle"
    options = ["--params", case / "model.params", "--opt-level", level, "-o", bundle]
    run("tensorc", case / "graph.json", *options)
    assert_serves(bundle, case)


@pytest.mark.parametrize("name", CASES)
def test_a_graph_that_was_written_out_reads_back(test_data, tmp_path, name):
    case = test_data / "tvm" / name
    options = ["--params", case / "model.params", "--emit", "graph-json", "-o", tmp_path / "a.json"]
    run("tensorc", case / "graph.json", *options)
    assert_serves(tmp_path / "a.json", case)


@pytest.mark.parametrize(
    ("signature", "cause"),
    [([2, -1], 'input "t0" has free dimensions'), ([2, 1], "a size depends on the data")],
)
def test_a_size_that_is_not_fixed_cannot_be_written(tmp_path, signature, cause):
    net = Network("float32")
    net.apply("WHERE", [net.image(2, 1)], dtype="int64")
    net.graph.tensors[0].shapeSignature = signature
    options = ["--emit", "graph-json", "-o", tmp_path / "net.json"]
    refused = run("tensorc", net.save(tmp_path / "net.tflite"), *options, check=False)
    assert refused.returncode == 1 and not (tmp_path / "net.json").exists()
    assert cause in refused.stderr and "which graph JSON cannot express" in refused.stderr


def refusal_of(folder, nodes, **keys):
    path = folder / "model.json"
    path.write_text(json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0, 0]], **keys}))
    result = run("tensorc", path, "-o", folder / "out", check=False)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("position", "attrs", "inputs", "message"),
    [
        (1, {"alpha": [["0.5"]]}, [[0, 0, 0]], "node 1: nn.relu: the attribute alpha=0.5 is not"),
        (1, {}, [[0, 0, 0], [0, 0, 0]], "nn.relu takes 1 inputs, not 2"),
        (0, {"scale": [["2"]]}, [], "node 0: the attribute scale of this input is not supported"),
    ],
)
def test_what_is_not_read_is_refused(tmp_path, position, attrs, inputs, message):
    stated = {"dtype": [["float32"]], "shape": [[[2]]]}
    nodes = [
        {"op": "input", "name": "x", "attrs": stated},
        {"op": "kernel", "name": "nn.relu", "inputs": [[0, 0, 0]], "attrs": stated},
    ]
    nodes[position] |= {"attrs": stated | attrs, "inputs": inputs}
    assert message in refusal_of(tmp_path, nodes)


# As version 0.1.0 wrote nn.matmul(%x, %x, transpose_a=True), with the product's attributes left on.
SQUARE = {"dtype": [["float32"]], "shape": [[[2, 2]]]}
LEFT_ON = SQUARE | {"transpose_a": [["1"]]}
GRAM = [
    {"op": "input", "name": "x", "attrs": SQUARE},
    {"op": "kernel", "name": "transpose", "inputs": [[0, 0, 0]], "attrs": SQUARE},
    {"op": "kernel", "name": "nn.dense", "inputs": [[1, 0, 0], [1, 0, 0]], "attrs": LEFT_ON},
]
OWN_KEYS = {"symbol": "main", "output_names": ["y"]}


def test_the_spare_attributes_of_the_first_release_are_passed_over(tmp_path):
    old, new, x = tmp_path / "old.json", tmp_path / "new.json", np.float32([[1, 2], [3, 4]])
    old.write_text(json.dumps({"nodes": GRAM, "heads": [[2, 0, 0]], **OWN_KEYS}))
    run("tensorc", old, "--emit", "graph-json", "-o", new)
    assert "transpose_a" not in new.read_text()
    with Daemon(old, new) as daemon:
        for name in "old", "new":
            np.testing.assert_array_equal(daemon.infer(name, {"x": x})["y"], x.T @ x)


@pytest.mark.parametrize(
    "keys", [{"symbol": "main"}, {"output_names": ["y"]}, OWN_KEYS | {"producer": "tensorc"}]
)
def test_they_are_refused_in_any_other_file(tmp_path, keys):
    assert "the attribute transpose_a=1 is not supported" in refusal_of(tmp_path, GRAM, **keys)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("conv2d", "it is an NNVM graph of unfused operators, such as conv2d"),
        ("tvm_op", "only lists calls into a library that TVM compiled"),
    ],
)
def test_the_formats_that_look_alike_are_named(tmp_path, op, message):
    nodes = [
        {"op": "null", "name": "data", "inputs": []},
        {"op": op, "name": "softmax0", "inputs": [[0, 0, 0]], "attrs": {"axis": "-1"}},
    ]
    assert message in refusal_of(tmp_path, nodes)
