import json
import sys
from pathlib import Path

import numpy as np

from tests.support.daemon import run
from tests.support.models import save_model
from tests.support.tvm import FusedGraph, blob_bytes, params_bytes, tar_bytes

folder = Path(sys.argv[1])
graph = FusedGraph()
weights = {"p0": np.ones(4, np.float32)}
operands = [graph.add("x", (2, 3)), graph.add("p0", (4,))]
length = graph.add("f", (2, 3), (), inputs=operands, types=["int8", "int64"])
text = graph.text(graph.add("__copy", (6,), inputs=operands[:1]), length, [length[0], 1])
roles = [{"role": "result"}, {"role": "result"}, {"role": "length", "axis": 1}]
counted = {**json.loads(text), "head_roles": roles, "output_names": ["a", "b", "b"]}
elf = Path(sys.executable).resolve().read_bytes()[:1024]
members = {"mod.json": text, "mod.params": params_bytes(weights), "n" * 120 + ".c": b"int a;"}
seeds = {
    "plan": text,
    "counted": json.dumps(counted).encode(),
    "blob": blob_bytes(text, weights),
    "elf": elf,
    "gzip": tar_bytes({"mod.tar": tar_bytes(members)}, "w:gz"),
    "tar": tar_bytes(members)[:6144],
    "relay": b"def @main(%x: Tensor[(2), int8]) { reshape(%x, newshape=[1, 2]) }",
}
for name, contents in seeds.items():
    (folder / name).write_bytes(contents)
run("tensorc", folder / "relay", "-o", folder / "bundle")

general = """g (float[n] x, int64 m) => (float[k] y, float[j] rows) {
    y, rows = Loop(m, , x) <body = b (int64 i, bool c, float[] v) => (bool on, float[] w, float r) {
        on = Identity(c)
        w = Concat<axis = 0>(v, x)
        r = Gather(x, i)
    }>
}"""
model = save_model(folder / "general.onnx", general)
run("tensorc", model, "--emit", "plan", "-o", folder / "general")
model.unlink()
