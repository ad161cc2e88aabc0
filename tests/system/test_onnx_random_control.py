"""Random nests of branches and loops, whose shapes change as they go, against ONNX Runtime.

TENSORD_SEED=N tries other graphs.
"""

import itertools
import os
import random

import numpy as np
import pytest

from tests.support.daemon import Daemon
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.node_tests import difference

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] nine = {9}, int64 first = {0},
    int64 two = {2}, int64 three = {3}, float level = {0.1}"""


class Writer:
    """Every value is a float[rows, 3], and any number of rows will do, none included."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.names = (f"v{i}" for i in itertools.count())

    def block(self, values, counts, depth):
        """Returns its nodes and the last value, which is new."""
        lines, values = [], list(values)

        def emit(call, outputs=1):
            names = [next(self.names) for _ in range(outputs)]
            lines.append(f"{', '.join(names)} = {call}")
            return names[0] if outputs == 1 else names

        kinds = [self.scale, self.join, self.cut, self.keep]
        kinds += [self.branch, self.loop] * 2 * bool(depth)
        for _ in range(self.dice.randint(2, 3)):
            values.append(self.dice.choice(kinds)(emit, values, counts, depth - 1))
        return "\n".join(lines), values[-1]

    def scale(self, emit, values, *_):
        total = emit(f"ReduceSum({self.dice.choice(values)}, zero)")
        return emit(f"Sin({emit(f'Add({values[-1]}, {total})')})")

    def join(self, emit, values, *_):
        both = emit(f"Concat<axis = 0>({values[-1]}, {self.dice.choice(values)})")
        return emit(f"Slice({both}, zero, nine)")

    def cut(self, emit, values, counts, _):
        at = emit(f"Unsqueeze({self.dice.choice(counts)}, zero)")
        return emit(f"Slice({values[-1]}, {self.dice.choice([f'{at}, nine', f'zero, {at}'])})")

    def keep(self, emit, values, *_):
        sums = emit(f"ReduceSum<keepdims = 0>({values[-1]}, one)")
        return emit(f"Compress<axis = 0>({values[-1]}, {emit(f'Greater({sums}, level)')})")

    def condition(self, emit, value):
        if self.dice.random() < 0.5:
            return emit(f"Less({emit(f'ReduceSum<keepdims = 0>({value})')}, level)")
        shape = emit(f"Shape({value})")
        return emit(f"Greater({emit(f'Gather({shape}, first)')}, two)")

    def branch(self, emit, values, counts, depth):
        sides = []
        for side in ["then", "else"]:
            text, last = self.block(values, counts, depth)
            sides.append(f"{side}_branch = g () => (float[] {last}) {{ {text} }}")
        return emit(f"If({self.condition(emit, self.dice.choice(values))}) <{', '.join(sides)}>")

    def loop(self, emit, values, counts, depth):
        i, go, carried, on, row = itertools.islice(self.names, 5)
        text, last = self.block([*values, carried], [*counts, i], depth)
        lines = [text, f"{row} = ReduceSum<keepdims = 0>({last}, zero)"]

        def emit_inside(call):
            lines.append(f"{(name := next(self.names))} = {call}")
            return name

        lines.append(
            f"{on} = Identity({self.dice.choice([go, self.condition(emit_inside, last)])})"
        )
        body = f"g (int64 {i}, bool {go}, float[] {carried})"
        body += f" => (bool {on}, float[] {last}, float[3] {row}) {{ {' '.join(lines)} }}"
        rounds = self.dice.choice([*counts, "three"])
        final, rows = emit(f"Loop({rounds}, yes, {values[-1]}) <body = {body}>", 2)
        return emit(f"Concat<axis = 0>({final}, {rows})")


@pytest.mark.parametrize("number", range(4))
def test_matches_onnx_runtime(tmp_path, number):
    seed = int(os.environ.get("TENSORD_SEED", 0)) * 4 + number
    text, last = Writer(seed).block(["z", "x"], ["n"], 2)
    ports = f"(float[a, 3] x, float[2, 3] z, int64 n) => (float[] {last})"
    path = save_model(tmp_path / "m.onnx", f"g {ports} <{CONSTANTS}> {{ {text} }}", yes=True)
    with Daemon(path) as daemon:
        assert daemon.models["m"]["shapes"]["general"]
        for length, count in [(0, 2), (1, 0), (3, 1), (6, 4)]:
            inputs = {"x": random_tensor(length, 3, seed=seed), "z": random_tensor(2, 3)}
            inputs["n"] = np.array(count)
            want = onnxruntime_outputs(path, inputs)
            assert difference(daemon.infer("m", inputs), want) is None
