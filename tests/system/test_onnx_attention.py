"""Attention in all its forms: ONNX's, ONNX Runtime's own, and what exporters spell out."""

import os

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.daemon import run
from tests.support.node_tests import difference, serve_each
from tests.support.quantize import unfused_outputs
from tests.support.random_nodes import Dice, Node

SEEDS = int(os.environ.get("TENSORD_SEED", 0)) + np.arange(
    100 if os.environ.get("TENSORD_LONG") else 8
)


def standard(dice):
    batch, groups, rows, keys = dice.numbers(2, 1, 2) + dice.numbers(2, 1, 20)
    heads, depth, columns = groups * dice.number(1, 3), *dice.numbers(2, 1, 20)
    cache, past = dice.pick("none", "past", "static"), dice.number(1, 9)
    total = keys + past * (cache == "past")
    # Beside is_causal, the reference evaluator takes the number of queries from the mask.
    is_causal = dice.number(0, 1)
    shape = dice.pick(
        (rows, total), (batch, 1, rows if is_causal else 1, total), (heads, rows, total)
    )
    allowed = dice.between(0, 1, *shape) < dice.pick(0.1, 0.8)
    inputs = [
        dice.reals(batch, heads, rows, depth),
        dice.reals(batch, groups, keys, depth),
        dice.reals(batch, groups, keys, columns),
        dice.pick(None, allowed, np.where(allowed, dice.reals(*shape), np.float32(-np.inf))),
    ]
    if cache == "past":
        inputs += [dice.reals(batch, groups, past, size) for size in (depth, columns)]
    if cache == "static":
        inputs += [None, None, dice.integers(0, keys, batch)]
    attributes = {
        "is_causal": is_causal,
        "left_window_size": dice.pick(-1, 0, 3),
        "softcap": dice.pick(0.0, 2.0),
        "qk_matmul_output_mode": dice.number(1, 3),
    }
    if not is_causal:
        attributes["right_window_size"] = dice.pick(-1, 0, 2)
    outputs = dice.pick(3, 4) if cache == "past" else 1
    return Node("Attention", inputs, attributes, outputs=outputs, opset=25)


def padding_mask(dice, batch, rows, keys):
    ends, starts = (dice.integers(low, high, batch) for low, high in ((2, keys), (0, 1)))
    flags = [dice.integers(0, 1, batch, *middle, keys) for middle in ((), (rows,))]
    for mask in flags:
        mask[..., 0] = 1  # a row of nothing but padding is all rounding error
    mask = dice.pick(None, ends, np.concatenate([ends, 0 * starts]), *flags)
    return mask if mask is None else mask.astype(np.int32)


def common_attributes(dice, heads):
    return {"num_heads": heads, "unidirectional": dice.number(0, 1)} | dice.pick(
        {}, {"scale": 0.3}, {"mask_filter_value": -2.0}
    )


def projecting(dice):
    batch, heads, rows, size = *dice.numbers(2, 1, 3), dice.number(2, 9), dice.pick(4, 8)
    past = dice.pick(None, dice.reals(2, batch, heads, 3, size))
    keys = rows + 3 * (past is not None)
    attributes, widths = common_attributes(dice, heads), [heads * size] * 3
    if past is None and dice.number(0, 1):
        attributes["qkv_hidden_sizes"] = widths = [*widths[:2], heads * 2]
    mask = padding_mask(dice, batch, rows, keys)
    if mask is not None and mask.shape == (2 * batch,) and not attributes["unidirectional"]:
        mask[batch:] = 1
    inputs = [dice.reals(batch, rows, 6), dice.reals(6, sum(widths)) / 2, dice.reals(sum(widths))]
    inputs += [mask, past, dice.pick(None, dice.reals(dice.pick(1, batch), heads, rows, keys))]
    if past is not None:
        inputs[5] = None  # ONNX Runtime refuses the two together
    return Node("com.microsoft.Attention", inputs, attributes, (1, 2), 1 + (past is not None))


def quantized(dice):
    batch, heads, rows = *dice.numbers(2, 1, 3), dice.number(2, 9)
    past = dice.pick(None, dice.reals(2, batch, heads, 3, 4))
    channels, dtype = dice.pick((), (12 * heads,)), dice.pick(np.uint8, np.int8)
    inputs = [
        dice.integers(0, 255, batch, rows, 8, dtype=np.uint8),
        dice.integers(0, 60, 8, 12 * heads, dtype=dtype),
        dice.reals(12 * heads),
        dice.between(0.005, 0.01),
        dice.between(0.01, 0.02, *channels),
        padding_mask(dice, batch, rows, rows + 3 * (past is not None)),
        dice.integers(100, 150, dtype=np.uint8),
        dice.pick(None, dice.integers(20, 40, *channels, dtype=dtype)),
        past,
    ]
    attributes = common_attributes(dice, heads)
    return Node(
        "com.microsoft.QAttention", inputs, attributes, (1, 2, 4, 7), 1 + (past is not None)
    )


def multi_head(dice):
    batch, heads, rows = *dice.numbers(2, 1, 3), dice.number(1, 9)
    form, keys, attributes = (
        dice.pick("own", "past", "cross"),
        rows + 2,
        common_attributes(dice, heads),
    )
    query, bias = dice.reals(batch, rows, heads * 8), dice.pick(None, dice.reals(heads * 24))
    operands, past = [dice.reals(batch, keys, heads * 8) for _ in range(2)], []
    if form == "cross":
        operands = [dice.reals(batch, heads, keys, 8) for _ in range(2)]
    if form == "past":
        operands = [x[:, :rows].copy() for x in operands]
        past = [dice.reals(batch, heads, 2, 8) for _ in range(2)]
    elif rows > 1:
        attributes["unidirectional"] = 0
    masks = [
        padding_mask(dice, batch, rows, keys),
        dice.pick(None, dice.reals(batch, dice.pick(1, heads), rows, keys)),
    ]
    if masks[0] is not None and masks[0].shape == (2 * batch,):
        masks[0] = masks[0][:batch]
    inputs = [query, *operands, bias, *masks, *past]
    outputs = dice.pick(3, 4) if past else 1
    return Node("com.microsoft.MultiHeadAttention", inputs, attributes, (3,), outputs)


def saved(folder, name, node):
    model = node.model()
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx", node.feeds


def reference_outputs(path, inputs):
    evaluator = ReferenceEvaluator(str(path))
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


def assert_all_right(cases, answer):
    results = serve_each(cases)
    wrong = {
        name: got if isinstance(got, str) else difference(got, answer(name))
        for name, got in results.items()
    }
    assert not {name: reason for name, reason in wrong.items() if reason}


@pytest.mark.parametrize("kind", [standard, projecting, quantized, multi_head])
def test_random_nodes(tmp_path, kind):
    cases = {f"seed{seed}": saved(tmp_path, f"seed{seed}", kind(Dice(seed))) for seed in SEEDS}
    oracle = reference_outputs if kind is standard else unfused_outputs
    assert_all_right(cases, lambda name: oracle(*cases[name]))


def test_packed_operands_give_what_separate_ones_do(tmp_path):
    """ONNX Runtime runs the packed forms only on a GPU."""
    dice, op = Dice(0), "com.microsoft.MultiHeadAttention"
    packed, bias = dice.reals(2, 5, 2, 3, 4), dice.reals(24)
    apart = [packed[:, :, :, i].reshape(2, 5, 8) for i in range(3)]
    forms = {"all": [packed, None, None], "two": [apart[0], packed[:, :, :, 1:].copy(), None]}
    want = unfused_outputs(*saved(tmp_path, "apart", Node(op, [*apart, bias], {"num_heads": 2})))
    cases = {
        name: saved(tmp_path, name, Node(op, [*inputs, bias], {"num_heads": 2}))
        for name, inputs in forms.items()
    }
    assert_all_right(cases, lambda _: want)


def test_what_is_not_computed_is_refused_by_name(tmp_path):
    inputs = [Dice(0).reals(*shape) for shape in ((1, 2, 4), (4, 12), (12,))]
    cases = {
        name: saved(
            tmp_path, name, Node("com.microsoft.Attention", inputs, {"num_heads": 1, name: 1})
        )
        for name in ("do_rotary", "past_present_share_buffer")
    }
    for name, message in serve_each(cases).items():
        assert f"{name} is not supported" in message


def test_queries_and_keys_may_both_be_constant(tmp_path):
    dice, cases = Dice(0), {}
    for rows, keys in ((2, 40), (9, 40), (9, 130)):  # one for each algorithm
        inputs = [dice.reals(1, 1, length, 4) for length in (rows, keys, keys)]
        node = Node("Attention", inputs, {"is_causal": 1}, (0, 1), opset=23)
        cases[f"net{rows}_{keys}"] = saved(tmp_path, f"net{rows}_{keys}", node)
    assert_all_right(cases, {name: unfused_outputs(*case) for name, case in cases.items()}.get)


def test_stored_cases_and_their_graph_json(test_data, tmp_path):
    folder = test_data / "cases" / "answers"
    cases, answers = {}, {}
    for path in [*folder.glob("attention_*.onnx"), *folder.glob("fp16_*.onnx")]:
        with np.load(path.with_suffix(".npz")) as arrays:
            inputs, want = (
                {name.removeprefix(role): x for name, x in arrays.items() if name.startswith(role)}
                for role in ("in_", "out_")
            )
        run("tensorc", path, "--emit", "graph-json", "-o", stored := tmp_path / f"{path.stem}.json")
        for name, source in ((path.stem, path), (f"{path.stem}_json", stored)):
            cases[name], answers[name] = (source, inputs), want
    assert len(cases) >= 10
    assert_all_right(cases, answers.get)
