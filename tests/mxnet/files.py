"""MXNet's two files, written without it, in each form that it has had."""

import json
import struct

import numpy as np

TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]


def array_bytes(array, version=2, storage=0):
    """Version 0 is the one that has no mark. None is an absent array."""
    shape = () if array is None else array.shape
    header = struct.pack("<I", 0xF993FAC7 + version) if version else b""
    header += struct.pack("<i", storage) if version >= 2 else b""
    if array is None:
        return header + struct.pack("<i", -1 if version == 3 else 0)
    header += struct.pack(f"<i{len(shape)}{'q' if version else 'I'}", len(shape), *shape)
    return header + struct.pack("<3i", 2, 1, TYPES.index(array.dtype.name)) + array.tobytes()


def params_bytes(arrays, **options):
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    parts += [array_bytes(array, **options) for array in arrays.values()]
    parts.append(struct.pack("<Q", len(arrays)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in arrays]
    return b"".join(parts)


def chain(*layers):
    """A symbol whose input is "data". A layer is an operator, its attributes, and the names of
    its other inputs. The last is the output, "layerN_output"."""
    nodes = [{"op": "null", "name": "data", "inputs": []}]
    for index, (op, attrs, *variables) in enumerate(layers):
        inputs = [[len(nodes) - 1 + i, 0, 0] for i in range(1 + len(variables))]
        nodes += [{"op": "null", "name": name, "inputs": []} for name in variables]
        nodes.append({"op": op, "name": f"layer{index}", "attrs": attrs, "inputs": inputs})
    return {
        "nodes": nodes,
        "arg_nodes": [i for i, node in enumerate(nodes) if node["op"] == "null"],
        "heads": [[len(nodes) - 1, 0, 0]],
        "attrs": {"mxnet_version": ["int", 10901]},
    }


def as_before_0_9(symbol):
    nodes = [
        {
            "op": node["op"],
            "name": node["name"],
            "param": node.get("attrs", {}),
            "attr": {"lr_mult": "0.1", "ctx_group": "stage1"},
            "inputs": [entry[:2] for entry in node["inputs"]],
            "backward_source_id": -1,
        }
        for node in symbol["nodes"]
    ]
    return {"nodes": nodes, "arg_nodes": symbol["arg_nodes"], "heads": [symbol["heads"][0][:2]]}


def as_before_1_0(symbol):
    text = json.dumps(symbol["nodes"]).replace('"attrs"', '"attr"')
    return symbol | {"nodes": json.loads(text), "attrs": {"mxnet_version": ["int", 1100]}}


def save(prefix, symbol, arrays=None, **options):
    path = prefix.with_name(f"{prefix.name}-symbol.json")
    path.write_text(json.dumps(symbol))
    if arrays is not None:
        prefix.with_name(f"{prefix.name}-0000.params").write_bytes(params_bytes(arrays, **options))
    return path


def save_old_model(prefix, version):
    """Its attributes are spelt in every way that Python has printed them."""
    convolution = {
        "kernel": "(3L, 3L)",
        "stride": "[2,1]",
        "pad": "(1,0)",
        "dilate": "()",
        "num_filter": "4",
        "no_bias": "1",
        "layout": "None",
        "workspace": "512",
        "cudnn_tune": "off",
    }
    statistics = ["layer1_moving_mean", "layer1_moving_var"]
    symbol = chain(
        ("Convolution", convolution, "weight"),
        ("BatchNorm", {"eps": "2e-05", "fix_gamma": "false"}, "gamma", "beta")
        + tuple(statistics if version else []),
        ("_MinusScalar", {"scalar": "0.5"}),
        ("_MulScalar", {"scalar": "2"}),
        ("Reshape", {"target_shape": "(0,0)", "keep_highest": "True", "shape": "()"}),
        ("Softmax", {"multi_output": "False", "normalization": "null"}, "softmax_label"),
    )
    random = np.random.default_rng(version)
    vectors = ["arg:gamma", "arg:beta", *(f"aux:{name}" for name in statistics)]
    arrays = {name: random.uniform(0.5, 1.5, 4).astype(np.float32) for name in vectors}
    arrays["arg:weight"] = random.uniform(-0.3, 0.3, (4, 3, 3, 3)).astype(np.float32)
    return save(prefix, [as_before_0_9, as_before_1_0][version](symbol), arrays, version=version)
