"""ONNX's node tests on each GPU back end: a spread of them, and all of them in the long run.

PoCL takes seconds to start compiling, so tests of one opset stand side by side in one model.
"""

from functools import partial

import onnx
import pytest

from tests.support.daemon import Daemon
from tests.support.gpu import pocl
from tests.support.node_spread import (
    by_opset,
    newest_opset_of,
    opset_of,
    served_tests,
    side_by_side,
    spread,
)
from tests.support.node_tests import difference
from tests.support.vulkan import lavapipe

SHARDS = 24
VULKAN_DEVICES = ["adreno", "lavapipe", "raspberry-pi-5"]
# A target, and what makes its environment in a folder.
BACK_ENDS = {
    "opencl": ("opencl", lambda path: pocl(path) | {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}),
    **{name: ("vulkan", partial(lavapipe, device=name)) for name in VULKAN_DEVICES},
}


def check_together(daemon, path, target, tests):
    """Returns the names of those that left some node to the CPU."""
    daemon.reload({"models": {"all": {"path": path, "target": target}}})
    inputs = {f"{t.name}/{k}": value for t in tests for k, value in t.tensors("input").items()}
    outputs = daemon.infer("all", inputs)
    if "device_error" in daemon.models["all"]:  # the CPU stands in until these values are compiled
        daemon.wait_for(lambda: daemon.models["all"]["shapes"]["specialised"])
        outputs = daemon.infer("all", inputs)
    status = daemon.models["all"]
    assert not status["error"] and "device_error" not in status, status
    for test in tests:
        want = test.tensors("output")
        got = {name: outputs[f"{test.name}/{name}"] for name in want}
        assert not difference(got, want), test.name
    print(*{fallback["reason"] for fallback in status["fallbacks"]}, sep="\n")
    return {fallback["node"].split("/")[0] for fallback in status["fallbacks"]}


def share_helped_by_the_cpu(groups, back_end, folder):
    target, environment_in = BACK_ENDS[back_end]
    count, helped = sum(map(len, groups.values())), set()
    with Daemon(config={"models": {}}, env=environment_in(folder)) as daemon:
        for opset, tests in groups.items():
            onnx.save(side_by_side(tests, opset), path := folder / f"opset{opset}.onnx")
            helped |= check_together(daemon, path, target, tests)
    print(f"{count} pass, {len(helped)} of them with some node on the CPU")
    return len(helped) / count


@pytest.mark.parametrize(("back_end", "step", "limit"), [("opencl", 1, 0.15), ("adreno", 5, 0.25)])
def test_a_spread(tmp_path, back_end, step, limit):
    groups = by_opset(spread(served_tests())[::step], newest_opset_of)
    assert share_helped_by_the_cpu(groups, back_end, tmp_path) < limit


@pytest.mark.long
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_all(tmp_path, back_end, shard):
    tests = sorted(served_tests(), key=opset_of)
    own = tests[len(tests) * shard // SHARDS : len(tests) * (shard + 1) // SHARDS]
    # Half of the last shard is of scatters and running totals, which are left to the CPU.
    limit = 0.4 if shard < SHARDS - 1 else 0.6
    assert share_helped_by_the_cpu(by_opset(own), back_end, tmp_path) < limit
