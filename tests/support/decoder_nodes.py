"""Random nodes of the operators that language models are published with, and a small decoder."""

import ml_dtypes
import numpy as np

from tests.support.models import save_model
from tests.support.random_nodes import Dice, Node

RANGES = {ml_dtypes.int4: (-8, 7), ml_dtypes.uint4: (0, 15), np.int8: (-128, 127)}


def packed(dice, *shape):
    return dice.integers(0, 255, *shape, dtype=np.uint8)


def codes(dice, dtype, *shape):
    return dice.integers(*RANGES[dtype], *shape).astype(dtype)


def matmul_n_bits(dice):
    bits, block, rows = dice.pick(2, 4, 4, 8), dice.pick(16, 32, 128), dice.pick(1, 7, 48)
    depth = dice.pick(block, 3 * block, 2 * block + 5)
    blocks, dtype = -(-depth // block), dice.pick(np.float32, np.float32, np.float16)
    zero_points = dice.pick(None, packed(dice, rows, -(-blocks * bits // 8)))
    if bits == 4 and dice.number(0, 2) == 0:  # ONNX Runtime has these at no other width
        zero_points = dice.between(6, 9, rows, blocks).astype(dtype)
    inputs = [
        dice.reals(*dice.pick((1,), (5,), (2, 3)), depth).astype(dtype),
        packed(dice, rows, blocks, block * bits // 8),
        (dice.between(-1, 1, *dice.pick((rows, blocks), (rows * blocks,))) / 8 / 2**bits).astype(
            dtype
        ),
        zero_points,
        None,
        dice.pick(None, dice.reals(rows).astype(dtype)),
    ]
    attributes = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    attributes["accuracy_level"] = dice.pick(0, 1)
    return Node("com.microsoft.MatMulNBits", inputs, attributes, (1, 2, 3, 5))


def gather_block_quantized(dice):
    dtype, block = dice.pick(np.uint8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4), dice.pick(16, 32)
    shape = [*dice.numbers(dice.number(1, 2), 2, 20), dice.pick(32, 40, 96)]
    if dtype is np.uint8:
        bits, axis, along = dice.pick(2, 4, 8), 0, len(shape) - 1
        table = packed(dice, *shape[:-1], shape[-1] * bits // 8)
    else:
        bits, (axis, along) = 4, dice.numbers(2, 0, len(shape) - 1)
        shape[-1] += dice.number(0, 1)
        table = codes(dice, dtype, *shape)
    indices = dice.integers(-shape[axis] - 1, shape[axis], *dice.pick((5,), (2, 3)))
    shape[along] = -(-shape[along] // block)
    if dtype is np.uint8:
        zero_points = packed(dice, *shape[:-1], -(-shape[-1] * bits // 8))
    else:
        zero_points = codes(dice, dtype, *shape)
    scales = dice.reals(*shape).astype(dice.pick(np.float32, np.float16))
    inputs = [table, indices, scales, dice.pick(None, zero_points)]
    attributes = {"bits": bits, "block_size": block, "gather_axis": axis, "quantize_axis": along}
    return Node("com.microsoft.GatherBlockQuantized", inputs, attributes, (0, 2, 3))


def rotary_tables(dice, pairs, positions=32):
    angles = dice.between(0, 6, positions, pairs)
    return [np.cos(angles), np.sin(angles)]


def rotary_embedding(dice):
    batch, heads, steps = dice.numbers(3, 1, 3)
    attributes, rotated = {"interleaved": dice.number(0, 1), "scale": 1.0}, dice.pick(16, 8)
    if rotated < 16:
        attributes |= {"rotary_embedding_dim": rotated, "num_heads": heads}
    x = dice.reals(*dice.pick((batch, steps, heads * 16), (batch, heads, steps, 16)))
    ids = dice.integers(0, 20, *dice.pick((1,), (batch, steps)))
    inputs = [x, ids, *rotary_tables(dice, rotated // 2)]
    return Node("com.microsoft.RotaryEmbedding", inputs, attributes, (2, 3))


def attention_lengths(dice, batch, phase):
    """The new steps, the cache's length, the total length and each sequence's own."""
    steps = 1 if phase == "step" else dice.number(2, 6)
    past = 0 if phase == "first prompt" else dice.number(1, 9)
    ends = dice.integers(steps if past else 1, past + steps, batch, dtype=np.int32)
    ends[0] = past + steps
    return steps, dice.pick(past, past, 20), past + steps, ends


def group_query_attention(dice, phase=None):
    phase = phase or dice.pick("first prompt", "later prompt", "step")
    batch, groups, size = 1 if phase == "later prompt" else dice.number(1, 3), dice.number(1, 2), 32
    heads = groups * dice.number(1, 3)
    steps, cache, total, ends = attention_lengths(dice, batch, phase)
    operands = [dice.reals(batch, steps, count * size) for count in (heads, groups, groups)]
    if dice.number(0, 1):
        operands = [np.concatenate(operands, 2), None, None]
    attributes = {"num_heads": heads, "kv_num_heads": groups, "do_rotary": dice.pick(0, 1, 1)}
    attributes |= dice.pick({}, {}, {"local_window_size": 3}, {"causal": 0})
    attributes |= dice.pick({}, {"scale": 0.3}, {"softcap": 2.0}, {"smooth_softmax": 1})
    if "local_window_size" in attributes:
        ends = np.maximum(ends, steps)  # what a step of padding then gives is not specified
    rotary = [None] * 3
    if attributes["do_rotary"]:
        attributes["rotary_interleaved"] = dice.number(0, 1)
        ids = dice.pick(None, None, dice.integers(0, 20, batch, steps))
        rotary = [*rotary_tables(dice, dice.pick(8, 16)), ids]
    inputs = [
        *operands,
        *(dice.reals(batch, groups, cache, size) for _ in range(2)),
        ends - 1,
        np.array(total, np.int32),
        *rotary,
        dice.pick(None, None, dice.reals(dice.pick(1, batch), dice.pick(1, heads), steps, total)),
        dice.pick(None, None, None, dice.reals(heads)),
    ]
    constants = dice.pick((7, 8), (6, 7, 8))
    return Node("com.microsoft.GroupQueryAttention", inputs, attributes, constants, 3)


def causal_conv(dice):
    batch, channels, taps, dilation = dice.number(1, 2), 6, dice.number(2, 4), dice.number(1, 2)
    inputs = [dice.reals(batch, channels, dice.number(1, 5)), dice.reals(channels, 1, taps)]
    inputs += [
        dice.pick(None, dice.reals(channels)),
        dice.reals(batch, channels, (taps - 1) * dilation),
    ]
    attributes = {"ndim": 1, "dilation": dilation, "activation": dice.pick("none", "silu")}
    return Node("com.microsoft.CausalConvWithState", inputs, attributes, (1, 2), 2)


def save_decoder(path, layers=2, positions=24):
    """Laid out as ONNX Runtime's model builder does it, with 4-bit weights that are tied."""
    dice = Dice(0)
    weights = dict(zip(("cos", "sin"), rotary_tables(dice, 8, positions), strict=True))

    def product(name, x, rows):
        weights[f"{name}_w"] = packed(dice, rows, 2, 16)
        weights[f"{name}_s"] = dice.between(-0.04, 0.04, rows, 2)
        attributes = f"K = 64, N = {rows}, bits = 4, block_size = 32"
        return f"{name} = com.microsoft.MatMulNBits<{attributes}>({x}, {name}_w, {name}_s)"

    body = "".join(
        f"""{product(f"qkv{i}", f"x{i}", 128)}
        a{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1>(qkv{i}, "", "",
            "past_key_values.{i}.key", "past_key_values.{i}.value", lasts, total, cos, sin)
        x{i + 1} = com.microsoft.SkipSimplifiedLayerNormalization(a{i}, x{i}, gain)
        """
        for i in range(layers)
    )
    pasts, presents = (
        ", ".join(
            f'float[batch, 2, {length}, 16] "{role}.{i}.{kind}"'
            for i in range(layers)
            for kind in ("key", "value")
        )
        for role, length in (("past_key_values", "past"), ("present", "total"))
    )
    text = f"""net (int64[batch, steps] input_ids, int64[batch, total] attention_mask, {pasts})
        => (float[batch, steps, 50] logits, {presents}) {{
        ends = ReduceSum<keepdims = 0>(attention_mask, ones)
        wide_lasts = Sub(ends, ones)
        lasts = Cast<to = 6>(wide_lasts)
        shape = Shape(attention_mask)
        wide_total = Gather(shape, one)
        total = Cast<to = 6>(wide_total)
        table = Reshape(logits_w, table_shape)
        x0 = com.microsoft.GatherBlockQuantized<block_size = 32>(table, input_ids, logits_s)
        {body}
        {product("logits", f"x{layers}", 50)}
    }}"""
    gain = dice.between(0.5, 1.5, 64)
    return save_model(path, text, 21, ones=[1], one=1, table_shape=[50, 32], gain=gain, **weights)
