"""ONNX's own node tests: each passes, or is refused by name and is on the list of refusals.

Starting the compiler takes longer than most of them. So only a spread are models of their own,
and the others stand side by side. The long run serves those one by one as well.
"""

import functools
import os

import pytest

from tests.support.node_spread import Together, by_opset, opset_of, outline_of, served_tests, spread
from tests.support.node_tests import listed_refusals, node_tests, run_node_tests
from tests.support.operator_table import PAGE, render

SHARDS = 8
TARGET = os.environ.get("TENSORD_TEST_TARGET", "cpu")
TESTS = 1936
# Lower it when a line leaves the list. It may rise only with a newer onnx.
MAX_REFUSALS = 21

all_tests = functools.cache(lambda: list(node_tests()))


@functools.cache
def some_tests():
    refusals = listed_refusals()
    return spread(served_tests(), outline_of) + [t for t in all_tests() if t.name in refusals]


@functools.cache
def other_tests():
    taken = {test.name for test in some_tests()}
    return [test for test in all_tests() if test.name not in taken]


@pytest.fixture(scope="module")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("part", [some_tests, pytest.param(other_tests, marks=pytest.mark.long)])
def test_each_passes_or_is_refused_by_name(kernel_cache, part, shard):
    tests = part()[shard::SHARDS]
    refused, wrong = run_node_tests(tests, kernel_cache, target=TARGET)
    assert not wrong
    assert set(refused) == listed_refusals() & {test.name for test in tests}, refused


@pytest.mark.parametrize("shard", range(SHARDS))
def test_the_others_pass_side_by_side(kernel_cache, tmp_path, shard):
    tests = sorted(other_tests(), key=opset_of)
    own = tests[len(tests) * shard // SHARDS : len(tests) * (shard + 1) // SHARDS]
    models = [Together(group, opset, tmp_path) for opset, group in by_opset(own).items()]
    assert run_node_tests(models, kernel_cache, target=TARGET) == ({}, {})


def test_those_of_flex_attention_pass(kernel_cache):
    tests = [t for t in node_tests(["", "ai.onnx.preview"]) if "FlexAttention" in t.operators]
    assert len(tests) == 11
    assert run_node_tests(tests, kernel_cache) == ({}, {})


def test_the_list_of_refusals_only_shrinks():
    assert len(all_tests()) == TESTS
    assert listed_refusals() <= {test.name for test in all_tests()}
    assert len(listed_refusals()) <= MAX_REFUSALS


def test_the_operator_table_is_current():
    assert PAGE.read_text() == render(all_tests()), "run python -m tests.support.operator_table"
