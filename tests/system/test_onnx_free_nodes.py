"""ONNX's node tests again, with the dimensions of their inputs made free."""

import os

import onnx
import pytest

from tests.support.daemon import Daemon, RequestError
from tests.support.free_shapes import compile_waits
from tests.support.node_spread import served_tests
from tests.support.node_tests import difference

SHARDS = 32
SAMPLE = 1 if os.environ.get("TENSORD_LONG") else SHARDS
LEAST_GENERAL_SHARE = 0.7


def save_freed(test, folder, inputs):
    """Beyond the first input, an extent of 1 stays, since it is there to broadcast."""
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    for number, port in enumerate(model.graph.input[:inputs]):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            if not number or dim.dim_value != 1:
                dim.dim_param = f"d{number}_{axis}"
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    onnx.save(model, path := folder / f"{test.name}_{inputs}.onnx")
    return path


def serve_freed(tests, folder, inputs):
    """Returns why each wrong test is so, and the tests that waited for a program of their own."""
    models = {test.name: {"path": save_freed(test, folder, inputs)} for test in tests}
    wrong, waited = {}, []
    with Daemon(config={"models": models}) as daemon:
        waits = 0
        for test in tests:
            try:
                got = daemon.infer(test.name, test.tensors("input"))
                reason = difference(got, test.tensors("output"))
            except RequestError as error:
                reason = error.message
            if reason:
                wrong[test.name] = reason
            if waits < (waits := compile_waits(daemon)):
                waited.append(test)
    return wrong, waited


@pytest.mark.parametrize("shard", range(0, SHARDS, SAMPLE))
def test_none_is_wrong_and_most_are_general(tmp_path, record_property, shard):
    tests = served_tests()[shard::SHARDS]
    wrong, waited = serve_freed(tests, tmp_path, inputs=None)
    assert not wrong
    # The further inputs are often weights, or lists whose length is a rank.
    wrong, still_waited = serve_freed(waited, tmp_path, inputs=1)
    assert not wrong
    record_property("counts", (len(tests), len(waited), len(still_waited)))
    record_property("not general", [test.name for test in still_waited])
    assert 1 - len(still_waited) / len(tests) >= LEAST_GENERAL_SHARE
