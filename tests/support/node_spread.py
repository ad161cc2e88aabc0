"""Ways to run ONNX's node tests in less time: fewer of them, and many in one model."""

import functools
from collections import defaultdict

import onnx

from tests.support.node_tests import listed_refusals, node_tests


@functools.cache
def served_tests():
    return [test for test in node_tests() if test.name not in listed_refusals()]


def is_empty(port):
    return any(dim.dim_value == 0 for dim in port.type.tensor_type.shape.dim)


def outline_of(test):
    """What a test has that may matter to a model of it alone."""
    graph = test.model.graph
    if len(graph.node) > 1:
        return test.operators
    ports = len(graph.input), any(map(is_empty, [*graph.input, *graph.output]))
    return test.operators | {(graph.node[0].op_type, ports)}


def traits_of(test):
    """What a test has that may take a path of its own through the compiler."""
    graph = test.model.graph
    if len(graph.node) > 1:  # a function's body, whose nodes are fused
        return test.operators | {("function", test.name.split("_")[1])}
    [node], own = graph.node, set()
    for role in ("input", "output"):
        own |= {(role, "place", i) for i, name in enumerate(getattr(node, role)) if name}
        for port in getattr(graph, role):
            own |= {
                (role, "type", port.type.tensor_type.elem_type),
                (role, "empty", is_empty(port)),
            }
    own |= {(a.name, a.s, int(a.i > 0) - int(a.i < 0)) for a in node.attribute}
    return test.operators | {(node.op_type, trait) for trait in own}


def spread(tests, describe=traits_of):
    """A fixed choice of few and small tests that has every trait of them all."""
    seen, chosen = set(), []
    traits = {test.name: describe(test) for test in tests}
    for test in sorted(tests, key=lambda t: (len(t.model.graph.node), -len(traits[t.name]))):
        if not traits[test.name] <= seen:
            seen |= traits[test.name]
            chosen.append(test)
    return chosen


def opset_of(test):
    return next(o.version for o in test.model.opset_import if o.domain in ("", "ai.onnx"))


def newest_opset_of(test):
    """The last one before any of its operators changes."""
    own = opset_of(test)
    return next(
        opset
        for opset in range(onnx.defs.onnx_opset_version(), own - 1, -1)
        if all(onnx.defs.get_schema(op, opset).since_version <= own for op in test.operators)
    )


def by_opset(tests, opset=opset_of):
    groups = defaultdict(list)
    for test in tests:
        groups[opset(test)].append(test)
    return groups


def side_by_side(tests, opset):
    """One model of them all. Each name in it begins with its test's and a slash."""
    graph = onnx.GraphProto(name="all")
    for test in tests:
        part = onnx.compose.add_prefix_graph(test.model.graph, f"{test.name}/")
        for node in part.node:
            node.name = f"{test.name}/{node.op_type}"
        for field in ("node", "input", "output", "initializer"):
            getattr(graph, field).extend(getattr(part, field))
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])


class Together:
    """Tests side by side, saved in `folder`, which `run_node_tests` takes as one."""

    def __init__(self, tests, opset, folder):
        self.tests, self.name = tests, f"opset{opset}"
        self.path = folder / f"{self.name}.onnx"
        onnx.save(side_by_side(tests, opset), self.path)

    def tensors(self, role):
        return {f"{t.name}/{k}": value for t in self.tests for k, value in t.tensors(role).items()}
