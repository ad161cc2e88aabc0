"""Runs in MXNet's own environment: python -m tests.mxnet.oracle FOLDER NAME...

Writes each model's two files, loads them again, and saves an input and the outputs as NAME.npz.
A name is a network, "rows", "rowN" for one of them, or "oldN" for a version of the formats.
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

from tests.mxnet import files, networks, rows

random = np.random.default_rng(0)


def random_weight(name, shape):
    """Of a size that keeps the signal alive through a deep network."""
    if name == "tiny_var":
        return random.uniform(1e-4, 1e-3, shape)
    if name.endswith(("_var", "gamma")):
        return random.uniform(0.5, 1.5, shape)
    spread = np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.1
    return random.standard_normal(shape, np.float32) * spread


def save_block(prefix, block, shape):
    block.initialize(mx.init.Zero())
    block.hybridize()
    block(mx.nd.zeros(shape))
    for name, parameter in block.collect_params().items():
        if parameter.grad_req != "null" or name.endswith(("_mean", "_var")):
            parameter.set_data(mx.nd.array(random_weight(name, parameter.shape)))
    block.export(str(prefix))


def save_symbol(prefix, symbol, shapes):
    arguments, _, states = symbol.infer_shape(**shapes)
    weights = [
        {
            name: mx.nd.array(random_weight(name, shape))
            for name, shape in zip(names, found, strict=True)
            if name not in shapes and not name.endswith("label")
        }
        for names, found in [
            (symbol.list_arguments(), arguments),
            (symbol.list_auxiliary_states(), states),
        ]
    ]
    mx.model.save_checkpoint(str(prefix), 0, symbol, *weights)


def save_rows(prefix, indices):
    names = vars(mx.symbol) | {name: mx.symbol.var(name) for name in rows.INPUTS}
    for name, text in rows.SHORTHANDS.items():
        names[name] = eval(text, names)
    outputs = []
    for index in indices:
        with mx.name.Prefix(f"row{index}_"):
            outputs += list(eval(rows.ROWS[index], names))
    symbol = mx.symbol.Group(outputs)
    shapes = {name: rows.INPUTS[name] for name in symbol.list_inputs() if name in rows.INPUTS}
    save_symbol(prefix, symbol, shapes)
    return shapes


def save_model(prefix):
    """Returns the shapes of its inputs."""
    name = prefix.name
    if name.startswith("row"):
        return save_rows(prefix, range(len(rows.ROWS)) if name == "rows" else [int(name[3:])])
    if name.startswith("old"):
        files.save_old_model(prefix, int(name[3:]))
        return {"data": (2, 3, 6, 5)}
    make, shape = networks.find(name)
    model = make()
    if isinstance(model, mx.gluon.Block):
        save_block(prefix, model, shape)
    else:
        save_symbol(prefix, model, {"data": shape})
    return {"data": shape}


def run(prefix, shapes):
    symbol, arguments, states = mx.model.load_checkpoint(str(prefix), 0)
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
    executor.copy_params_from(arguments, states)
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    if prefix.name == "arcface":
        inputs["data"] = random.uniform(0, 255, shapes["data"]).astype(np.float32)
    outputs = zip(symbol.list_outputs(), executor.forward(is_train=False, **inputs), strict=True)
    np.savez(
        f"{prefix}.npz",
        **{f"in:{name}": value for name, value in inputs.items()},
        **{f"out:{name}": value.asnumpy() for name, value in outputs},
    )


if __name__ == "__main__":
    for name in sys.argv[2:]:
        prefix = Path(sys.argv[1], name)
        run(prefix, save_model(prefix))
