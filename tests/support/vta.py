"""VTA's configurations, the layers of TVM's published baseline, and sums over a profile."""

import json

import numpy as np

from tests.support.tvm import params_bytes

DEFAULTS = {
    **{"TARGET": "sim", "HW_VER": "0.0.2", "LOG_BATCH": 0, "LOG_BLOCK": 4},
    **{"LOG_INP_WIDTH": 3, "LOG_WGT_WIDTH": 3, "LOG_ACC_WIDTH": 5},
    **{"LOG_UOP_BUFF_SIZE": 15, "LOG_INP_BUFF_SIZE": 15},
    **{"LOG_WGT_BUFF_SIZE": 18, "LOG_ACC_BUFF_SIZE": 17},
}
CONFIGS = {
    "default": {},
    "wide": {"LOG_BLOCK": 5, "LOG_INP_BUFF_SIZE": 16},
    "small": {
        **{"HW_VER": "0.0.1", "LOG_UOP_BUFF_SIZE": 10, "LOG_INP_BUFF_SIZE": 13},
        **{"LOG_WGT_BUFF_SIZE": 15, "LOG_ACC_BUFF_SIZE": 16},
    },
}

# ResNet-18's convolutions but the first: size, inputs, outputs, kernel, stride, and uses.
BASELINE_LAYERS = [
    (56, 64, 64, 3, 1, 4),
    (56, 64, 128, 3, 2, 1),
    (56, 64, 128, 1, 2, 1),
    (28, 128, 128, 3, 1, 3),
    (28, 128, 256, 3, 2, 1),
    (28, 128, 256, 1, 2, 1),
    (14, 256, 256, 3, 1, 3),
    (14, 256, 512, 3, 2, 1),
    (14, 256, 512, 1, 2, 1),
    (7, 512, 512, 3, 1, 3),
]
BASELINE_SHIFT = 11


def vta_section(folder, name="default", **changes):
    """The `vta` section of a daemon's config, for a strict simulator."""
    path = folder / f"{name}.json"
    path.write_text(json.dumps({**DEFAULTS, **CONFIGS[name], **changes}))
    return {"config": path, "strict": True}


def save_baseline(folder, layers=BASELINE_LAYERS):
    """A Relay model with an input and an output for each layer. Returns its path and weights."""
    random = np.random.default_rng(0)
    ports, results, weights = [], [], {}
    for i, (size, inputs, outputs, kernel, stride, _) in enumerate(layers):
        shape = (outputs, inputs, kernel, kernel)
        weights[f"w{i}"] = random.integers(-128, 128, shape, np.int8)
        ports.append(f"%x{i}: Tensor[{(1, inputs, size, size)}, int8]")
        ports.append(f"%w{i}: Tensor[{shape}, int8]")
        attrs = f'strides={[stride] * 2}, padding={[kernel // 2] * 4}, out_dtype="int32"'
        shifted = f"right_shift(nn.conv2d(%x{i}, %w{i}, {attrs}), {BASELINE_SHIFT})"
        results.append(f'cast(clip({shifted}, a_min=0f, a_max=127f), dtype="int8")')
    path = folder / "baseline.relay"
    body = ",\n".join(results)
    path.write_text(f'#[version = "0.0.5"]\ndef @main({", ".join(ports)}) {{\n({body})\n}}\n')
    path.with_suffix(".params").write_bytes(params_bytes(weights))
    return path, list(weights.values())


def profile_of(daemon, model):
    return daemon.post(f"/v2/models/{model}/profile")["kernels"]


def vta_totals(kernels, uses=None):
    """Cycles, GEMM steps and DRAM bytes."""
    counters = [kernel["counters"] for kernel in kernels if "counters" in kernel]
    rows = [(c["cycles"], round(c["cycles"] * c["utilization"]), c["dram_bytes"]) for c in counters]
    return [int(total) for total in np.dot(uses or [1] * len(rows), rows)]


def offloaded_share(kernels, kernels_on_cpu):
    """Of the multiply-adds that the CPU does when it runs the model alone."""
    left = sum(kernel["flops"] for kernel in kernels if kernel["device"] == "cpu")
    return 1 - left / sum(kernel["flops"] for kernel in kernels_on_cpu)


def random_inputs(daemon, model, seed=0):
    random = np.random.default_rng(seed)
    inputs = {}
    for port in daemon.get(f"/v2/models/{model}")["inputs"]:
        shape = [abs(extent) for extent in port["shape"]]
        if port["datatype"] == "INT8":
            inputs[port["name"]] = random.integers(-128, 128, shape, np.int8) >> seed
        else:
            inputs[port["name"]] = random.standard_normal(shape, np.float32)
    return inputs
