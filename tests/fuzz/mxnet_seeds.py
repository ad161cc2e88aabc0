"""Each row of the operators' test, and the old forms, as a symbol and then its params."""

import json
import sys
import tempfile
from pathlib import Path

from tests.mxnet.rows import INPUTS, ROWS
from tests.system.test_mxnet import export

names = ["old0", "old1", *(f"row{index}" for index in range(len(ROWS)))]
with tempfile.TemporaryDirectory() as folder:
    export(folder, *names)
    for name in names:
        symbol = json.loads(Path(folder, f"{name}-symbol.json").read_text())
        for node in symbol["nodes"]:
            if node["name"] in INPUTS:
                node["attrs"] = {"__shape__": str(INPUTS[node["name"]])}
        params = Path(folder, f"{name}-0000.params").read_bytes()
        Path(sys.argv[1], name).write_bytes(json.dumps(symbol).encode() + params)
