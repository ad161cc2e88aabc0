"""Layers of every form on small whole numbers, which 16-bit arithmetic computes exactly, or
on any bytes."""

from functools import partial

import numpy as np

from tests.support.models import save_model

# Channels in and out, the window, the stride, the groups, and the image's height and width.
CONVOLUTIONS = {
    "first": (3, 32, 7, 2, 1, 21, 23),
    "pointwise": (48, 64, 1, 1, 1, 9, 7),
    "odd": (37, 27, 1, 2, 1, 9, 7),
    "strided": (33, 40, 3, 2, 1, 9, 11),
    "winograd": (64, 64, 3, 1, 1, 15, 14),
    "grouped": (24, 24, 3, 1, 3, 7, 6),
    "deep": (600, 5, 1, 1, 1, 3, 3),
    "uneven": (515, 48, 1, 1, 1, 1, 1),
}


def whole_numbers(dtype, *shape, seed):
    bounds = (-128, 128) if dtype == np.int8 else (-1, 2)
    return np.random.default_rng(seed).integers(*bounds, shape).astype(dtype)


def write_whole_layers(path, free=False, dtype=np.float32):
    """Returns the inputs. With `free`, the file leaves the images' sizes open."""
    lines, ports, results, weights, inputs = [], [], [], {}, {}
    operand, result, suffix = (
        ("int8", "int32", "Integer") if dtype == np.int8 else ("float", "float", "")
    )
    numbers = partial(whole_numbers, dtype)
    for seed, (name, layer) in enumerate(CONVOLUTIONS.items()):
        given, made, size, stride, groups, height, width = layer
        inputs[name] = numbers(1, given, height, width, seed=seed)
        weights[f"{name}_w"] = numbers(made, given // groups, size, size, seed=100 + seed)
        attributes = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}, group = {groups}"
        lines.append(f"{name}_y = Conv{suffix}<{attributes}>({name}, {name}_w)")
        sides = f"{name}_h, {name}_x" if free else f"{height}, {width}"
        ports.append(f"{operand}[1, {given}, {sides}] {name}")
        results.append(f"{result}[1, {made}, ?, ?] {name}_y")
    inputs["dense"] = numbers(13, 70, seed=50)
    weights["dense_w"] = numbers(70, 48, seed=51)
    lines.append(f"dense_y = MatMul{suffix}(dense, dense_w)")
    ports.append(f"{operand}[{'rows' if free else 13}, 70] dense")
    results.append(f"{result}[?, 48] dense_y")
    body = "\n".join(lines)
    save_model(path, f"net ({', '.join(ports)}) => ({', '.join(results)}) {{ {body} }}", **weights)
    return inputs
