"""ONNX's node tests with `target: opencl`, on PoCL.

PoCL takes seconds to start compiling, so tests of one opset stand side by side in one model.
"""

import functools
from collections import defaultdict

import onnx
import pytest

from tests.support.daemon import Daemon
from tests.support.gpu import pocl
from tests.support.node_tests import difference, listed_refusals, node_tests

SHARDS = 24


@functools.cache
def all_tests():
    return [test for test in node_tests() if test.name not in listed_refusals()]


def opset_of(test):
    return next(o.version for o in test.model.opset_import if o.domain in ("", "ai.onnx"))


def side_by_side(tests):
    graph = onnx.GraphProto(name="all")
    for test in tests:
        part = onnx.compose.add_prefix_graph(test.model.graph, f"{test.name}/")
        for node in part.node:
            node.name = f"{test.name}/{node.op_type}"
        for field in ("node", "input", "output", "initializer"):
            getattr(graph, field).extend(getattr(part, field))
    return onnx.helper.make_model(graph, opset_imports=tests[0].model.opset_import)


def check_together(daemon, folder, tests):
    """Returns the names of those that left some node to the CPU."""
    path = folder / f"opset{opset_of(tests[0])}.onnx"
    onnx.save(side_by_side(tests), path)
    daemon.reload({"models": {"all": {"path": path, "target": "opencl"}}})
    inputs = {f"{t.name}/{k}": value for t in tests for k, value in t.tensors("input").items()}
    outputs = daemon.infer("all", inputs)
    if "device_error" in daemon.models["all"]:  # the CPU stands in until these values are compiled
        daemon.wait_for(lambda: daemon.models["all"]["shapes"]["specialised"], 120)
        outputs = daemon.infer("all", inputs)
    status = daemon.models["all"]
    assert not status["error"] and "device_error" not in status, status
    for test in tests:
        want = test.tensors("output")
        got = {name: outputs[f"{test.name}/{name}"] for name in want}
        assert not difference(got, want), test.name
    return {fallback["node"].split("/")[0] for fallback in status["fallbacks"]}


def check(tests, folder):
    by_opset, helped = defaultdict(list), set()
    for test in tests:
        by_opset[opset_of(test)].append(test)
    environment = pocl(folder) | {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}  # for time
    with Daemon(config={"models": {}}, env=environment) as daemon:
        for group in by_opset.values():
            helped |= check_together(daemon, folder, group)
    print(f"{len(tests)} pass, {len(helped)} of them with some node on the CPU")
    return helped


@pytest.mark.parametrize("shard", range(SHARDS))
def test_all(tmp_path, shard):
    tests = sorted(all_tests(), key=opset_of)
    own = tests[len(tests) * shard // SHARDS : len(tests) * (shard + 1) // SHARDS]
    # Half of the last shard is of scatters and running totals, which are left to the CPU.
    assert len(check(own, tmp_path)) < len(own) * (0.4 if shard < SHARDS - 1 else 0.6)
