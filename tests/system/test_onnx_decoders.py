"""The operators of published language models, and weights of 4 bits, against ONNX Runtime."""

import os
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support import decoder_nodes
from tests.support.daemon import Daemon, refusal, relative_error, run
from tests.support.decoder_nodes import codes, save_decoder
from tests.support.free_shapes import compile_waits
from tests.support.models import onnxruntime_session, save_model, set_free
from tests.support.node_tests import difference, serve_each
from tests.support.quantize import unfused_outputs
from tests.support.random_nodes import Dice, Node

IS_LONG = bool(os.environ.get("TENSORD_LONG"))
FIRST_SEED = int(os.environ.get("TENSORD_SEED", 0))


def saved(folder, name, node):
    onnx.save(node.model(), folder / f"{name}.onnx")
    return folder / f"{name}.onnx", node.feeds


def assert_all_right(cases, answer=unfused_outputs):
    wrong = {
        name: got if isinstance(got, str) else difference(got, answer(*cases[name]))
        for name, got in serve_each(cases).items()
    }
    assert not {name: reason for name, reason in wrong.items() if reason}


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("matmul_n_bits", 10),
        ("gather_block_quantized", 12),
        ("rotary_embedding", 6),
        ("group_query_attention", 12),
        ("causal_conv", 2),
    ],
)
def test_random_nodes(tmp_path, kind, count):
    seeds = range(FIRST_SEED, FIRST_SEED + (100 if IS_LONG else count))
    nodes = {f"seed{seed}": getattr(decoder_nodes, kind)(Dice(seed)) for seed in seeds}
    assert_all_right({name: saved(tmp_path, name, node) for name, node in nodes.items()})


def test_stored_cases(test_data):
    cases, answers = {}, {}
    for path in (test_data / "cases" / "decoding").glob("*.onnx"):
        with np.load(path.with_suffix(".npz")) as arrays:
            inputs, answers[path] = (
                {name.removeprefix(role): x for name, x in arrays.items() if name.startswith(role)}
                for role in ("in_", "out_")
            )
        cases[path.stem] = path, inputs
    assert len(cases) >= 4
    assert_all_right(cases, lambda path, _: answers[path])


def product_node(**attributes):
    dice = Dice(0)
    inputs = [dice.reals(3, 64), decoder_nodes.packed(dice, 8, 2, 16), dice.reals(8, 2)]
    attributes = {"K": 64, "N": 8, "bits": 4, "block_size": 32} | attributes
    return Node("com.microsoft.MatMulNBits", inputs, attributes, (1, 2, 3, 4, 5)[: len(inputs) - 1])


def attention_node(steps=2, past=3, ends=(5,), more=(), **attributes):
    """`more` is further inputs, by their index."""
    dice, batch = Dice(0), len(ends)
    inputs = [dice.reals(batch, steps, count * 16) for count in (2, 1, 1)]
    inputs += [dice.reals(batch, 1, past, 16) for _ in range(2)]
    inputs += [np.int32(ends) - 1, np.array(past + steps, np.int32)]
    inputs += decoder_nodes.rotary_tables(dice, 8)
    inputs += [dict(more).get(i) for i in range(9, max(more, default=0) + 1)]
    attributes = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1} | attributes
    return Node("com.microsoft.GroupQueryAttention", inputs, attributes, (6, 7, 8), 3)


def test_an_input_is_quantised_as_in_onnx_runtime(tmp_path):
    case = saved(tmp_path, "rounded", product_node(accuracy_level=4))
    exact = unfused_outputs(*saved(tmp_path, "exact", product_node()))["y0"]
    got, want = serve_each({"net": case})["net"]["y0"], unfused_outputs(*case)["y0"]
    assert relative_error(got, want) < relative_error(exact, want) / 10


@pytest.mark.parametrize("bits", [4, 8])
def test_only_small_codes_take_the_instruction_that_saturates(tmp_path, bits):
    node = product_node(accuracy_level=4, bits=bits)
    node.inputs[1] = decoder_nodes.packed(Dice(0), 8, 2, 4 * bits)
    options = ["--target", "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell", "--emit", "asm"]
    assembly = run("tensorc", saved(tmp_path, "net", node)[0], *options).stdout
    assert ("vpmaddubsw" in assembly) == (bits == 4)


def test_rarer_forms(tmp_path):
    omitted, borrowing = product_node(), attention_node(past=5)
    omitted.inputs[1] = omitted.inputs[1][:0]
    borrowing.inputs[1:3] = [x[:, :0] for x in borrowing.inputs[1:3]]
    borrowing.inputs[6] = np.array(5, np.int32)
    pastless = attention_node(past=0, ends=(2, 1))
    pastless.inputs[3:5] = None, None
    nodes = {"omitted": omitted, "borrowing": borrowing, "pastless": pastless}
    assert_all_right({name: saved(tmp_path, name, node) for name, node in nodes.items()})


def test_weights_may_be_the_only_input(tmp_path):
    """ONNX Runtime rounds only beside constant weights, so those give the answer."""
    node = product_node(accuracy_level=4)
    want = unfused_outputs(*saved(tmp_path, "usual", node))
    node.constants = (0, 2)
    assert_all_right({"net": saved(tmp_path, "net", node)}, lambda *_: want)


def test_only_the_standard_rotation_counts_back_from_the_end_of_its_table(tmp_path):
    x, tables = Dice(0).reals(1, 1, 2, 4), Dice(1).reals(2, 8, 2)
    nodes = {
        "back": Node("RotaryEmbedding", [x, *tables, np.int64([[-1, -8]])], {}, (1, 2), opset=23),
        "forth": Node("RotaryEmbedding", [x, *tables, np.int64([[7, 0]])], {}, (1, 2), opset=23),
        "beyond": Node("RotaryEmbedding", [x, *tables, np.int64([[0, -9]])], {}, (1, 2), opset=23),
        "other": Node(
            "com.microsoft.RotaryEmbedding", [x, np.int64([[0, -1]]), *tables], {}, (2, 3)
        ),
    }
    cases = {name: saved(tmp_path, name, node) for name, node in nodes.items()}
    want = unfused_outputs(*cases.pop("forth"))
    got = serve_each(cases)
    assert difference(got["back"], want) is None
    assert all("outside the model's 8 positions" in got[name] for name in ("beyond", "other"))


def test_padded_chunks_agree_where_they_are_specified(tmp_path):
    ends, real_steps = (7, 4, 2), np.int32([4, 1, 2])
    case = saved(tmp_path, "net", attention_node(4, 3, ends, {16: real_steps}))
    got, want = serve_each({"net": case})["net"], unfused_outputs(*case)
    for i, (end, count) in enumerate(zip(ends, real_steps, strict=True)):
        for name, part in (
            ("y0", np.s_[i, :count]),
            ("y1", np.s_[i, :, :end]),
            ("y2", np.s_[i, :, :end]),
        ):
            np.testing.assert_allclose(got[name][part], want[name][part], atol=1e-5)


@pytest.mark.parametrize("is_free", [False, True])
def test_a_sliding_cache_keeps_what_onnx_runtime_keeps(tmp_path, is_free):
    """Rows past those that the buffer holds are not specified, so each side feeds on its own."""
    capacity, window = 6, 4
    node = attention_node(past=capacity, local_window_size=window, sliding_window_cache=1)
    node.constants = (7, 8)
    path, inputs = saved(tmp_path, "net", node)
    set_free(path, **{f"x{i}": [1] if i < 3 else [2] for i in range(5 if is_free else 3)})
    oracle, dice, length = onnxruntime_session(path), Dice(1), 0
    ours = theirs = {"x3": inputs["x3"], "x4": inputs["x4"]}
    with Daemon(path) as daemon:
        for steps in (3, 1, 1, 1, 1, 1, 1, 1, 9, 3, 1):
            length += steps
            new = {f"x{i}": dice.reals(1, steps, 16 if i else 32) for i in range(3)}
            new |= {"x5": np.int32([length - 1]), "x6": np.array(length, np.int32)}
            got, want = daemon.infer("net", new | ours), oracle(new | theirs)
            np.testing.assert_allclose(got["y0"], want["y0"], atol=1e-5)
            ours, theirs = ({"x3": y["y1"], "x4": y["y2"]} for y in (got, want))
            held = length if length <= capacity else window + (length - window) % 3
            if not is_free:
                np.testing.assert_allclose(
                    got["y1"][:, :, :held], want["y1"][:, :, :held], atol=1e-5
                )


def test_heads_are_normalised_before_they_are_rotated(tmp_path):
    """ONNX Runtime does that only on a GPU."""
    gains, plain = Dice(1).reals(2, 16), attention_node()
    for i, epsilon in enumerate((0.5, 0.25)):
        x = plain.inputs[i].reshape(-1, 16)
        x = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + epsilon) * gains[i]
        plain.inputs[i] = x.reshape(plain.inputs[i].shape)
    fused = attention_node(
        more={14: gains[0], 15: gains[1]}, qk_norm_epsilon=0.5, k_norm_epsilon=0.25
    )
    want = unfused_outputs(*saved(tmp_path, "plain", plain))
    assert_all_right({"fused": saved(tmp_path, "fused", fused)}, lambda *_: want)


def test_what_is_not_computed_is_refused_by_name(tmp_path):
    grouped = product_node()
    grouped.inputs += [None, np.arange(64, dtype=np.int32) % 2]
    nodes = {
        "3 bits": product_node(bits=3),
        "weight_prepacked": product_node(weight_prepacked=1),
        "input 4": grouped,
        "must have 9 rows": product_node(N=9),
        "K is 60": product_node(K=60),
        "sliding_window_cache": attention_node(sliding_window_cache=1),
        "qk_output": attention_node(qk_output=1),
        "k_quant_type": attention_node(k_quant_type="PER_TENSOR"),
        "local_window_size cannot be 0": attention_node(local_window_size=0),
        "2 heads do not make 3 groups": attention_node(kv_num_heads=3),
        "a sequence's length": attention_node(ends=(6,)),
        "outside the model's 32 positions": attention_node(more={9: np.array([[31, 32]])}),
        "input 0 is of 4 bits": Node("Neg", [codes(Dice(0), ml_dtypes.int4, 3)], {}, (0,)),
    }
    cases = {f"net{i}": saved(tmp_path, f"net{i}", node) for i, node in enumerate(nodes.values())}
    for cause, message in zip(nodes, serve_each(cases).values(), strict=True):
        assert cause in message


def test_a_decoder_runs_on_one_program_until_its_positions_end(tmp_path):
    path, dice = save_decoder(tmp_path / "net.onnx"), Dice(0)
    oracle = onnxruntime_session(path)

    def converse(daemon, masks):
        mask = np.zeros((len(masks[0]), 0), np.int64)
        empty = np.zeros((len(mask), 2, 0, 16), np.float32)
        past = {f"past_key_values.{i}.{kind}": empty for i in (0, 1) for kind in ("key", "value")}
        for new in masks:
            mask = np.concatenate([mask, np.int64(new)], 1)
            inputs = {"input_ids": dice.integers(0, 49, *np.shape(new)), "attention_mask": mask}
            got = daemon.infer("net", inputs | past)
            assert difference(got, oracle(inputs | past)) is None
            past = dict(zip(past, list(got.values())[1:], strict=True))

    with Daemon(path) as daemon:
        converse(daemon, [np.ones((1, steps)) for steps in (5, 1, 1, 16, 1)])
        converse(daemon, [np.ones((3, steps)) for steps in (4, 1, 1)])
        converse(daemon, [[[1, 1, 1], [1, 0, 0]]])
        assert compile_waits(daemon) == 0
        converse(daemon, [[[1, 1, 1], [1, 0, 0]], [[1], [1]]])
        with refusal(400, "outside the model's 24 positions"):
            converse(daemon, [np.ones((1, steps)) for steps in (24, 1)])


def test_a_decoders_layers_append_to_the_cache_and_share_their_positions(tmp_path):
    graph = run("tensorc", save_decoder(tmp_path / "net.onnx", 3), "--emit", "graph").stdout
    pasts = re.findall(r'(%\d+) = input "past', graph)
    assert len(pasts) == 6
    for past in pasts:
        assert re.findall(rf"= (\S+)\({past}\b", graph) == ["concatenate"]
    assert [graph.count(f"= {op}(") for op in ("nn.attention", "gather", "all")] == [3, 0, 2]


def save_blocked(path, dtype, shape, axis, has_zero_points, rest, ports):
    dice, blocks = Dice(0), list(shape)
    blocks[axis] = -(-blocks[axis] // 32)
    weights = {"q": codes(dice, dtype, *shape), "s": dice.reals(*blocks) / 8}
    weights |= {"z": codes(dice, dtype, *blocks)} if has_zero_points else {}
    text = f"""net ({ports}) => (float[a, b] y) {{
        w = DequantizeLinear<axis = {axis}, block_size = 32>({", ".join(weights)})
        {rest}
    }}"""
    return save_model(path, text, 21, **weights)


# The codes' type, shape and axis, whether they have zero points, what reads them, and how.
BLOCKED = [
    (ml_dtypes.int4, (96, 200), 0, False, "y = MatMul(x, w)", "nn.blockwise_dense"),
    (ml_dtypes.uint4, (75, 201), 0, False, "y = MatMul(x, w)", "nn.blockwise_dense"),
    (ml_dtypes.int4, (200, 75), 1, True, "y = Gemm<transB = 1>(x, w)", "nn.blockwise_dense"),
    (np.int8, (200, 96), 1, True, "t = Transpose(w) y = MatMul(x, t)", "nn.blockwise_dense"),
    (ml_dtypes.uint4, (96, 200), 1, True, "y = MatMul(x, w)", "nn.dense"),
    (ml_dtypes.int4, (200, 75), 1, True, "y = Gather(w, x)", "right_shift"),
    (ml_dtypes.uint4, (75, 200), 0, False, "y = Gather(w, x)", "right_shift"),
]


def test_dequantised_blocks_stay_packed(tmp_path):
    cases = {}
    for i, (dtype, shape, axis, has_zero_points, rest, operator) in enumerate(BLOCKED):
        is_table, depth = "Gather" in rest, min(shape)
        x = Dice(0).integers(-depth, depth - 1, 9) if is_table else Dice(0).reals(3, depth)
        ports = "int64[9] x" if is_table else f"float[3, {depth}] x"
        path = tmp_path / f"net{i}.onnx"
        cases[path.stem] = (
            save_blocked(path, dtype, shape, axis, has_zero_points, rest, ports),
            {"x": x},
        )
        assert f"= {operator}(" in run("tensorc", path, "--emit", "graph").stdout, BLOCKED[i]
    assert_all_right(cases)


def test_narrow_integers_saturate_and_are_read_in_each_form(tmp_path):
    cases = {}
    for name in ("int4", "uint4", "int2", "uint2"):
        dtype = np.dtype(getattr(ml_dtypes, name))
        code, bounds = onnx.helper.np_dtype_to_tensor_dtype(dtype), ml_dtypes.iinfo(dtype)
        text = f"""net (float[40] x)
            => (float[40] y, float[40] z, float[3, 3] listed, int8[40] wide) {{
            q = QuantizeLinear(x, scale, one)
            y = DequantizeLinear(q, scale, one)
            p = QuantizeLinear<output_dtype = {code}>(x, scale)
            z = DequantizeLinear(p, scale)
            moved = Transpose(table)
            listed = DequantizeLinear(moved, scale)
            byte = Cast<to = 3>(one)
            wide = QuantizeLinear(x, scale, byte)
        }}"""
        path = tmp_path / f"{name}.onnx"
        model = onnx.load(save_model(path, text, 25, scale=np.float32(0.5), one=np.ones((), dtype)))
        values = np.resize(np.arange(bounds.min, bounds.max + 1), 9).astype(dtype)
        model.graph.initializer.append(onnx.helper.make_tensor("table", code, (3, 3), values))
        onnx.save(
            model, path, save_as_external_data=True, size_threshold=0, location=f"{name}.data"
        )
        cases[name] = path, {"x": np.linspace(-9, 9, 40, dtype=np.float32)}

    def reference(path, inputs):
        evaluator = ReferenceEvaluator(onnx.load(path))
        return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))

    assert_all_right(cases, reference)
