"""Times `precision: half` beside OpenVINO's bfloat16, and float16 models beside their float32
originals. Errors are from ONNX Runtime's output in float32."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.bench import run as bench
from tests.bench.peers import openvino_call
from tests.bench.race import MAX_ROUNDING, Race, argument_parser, print_races, race, start_peers

PEERS = {"OpenVINO": partial(openvino_call, precision="bf16")}
MODELS = ["resnet18", "resnet50", "mobilenet_v2", "minilm"]
TWIN = "_float16"
TWINS = [
    name + TWIN for name in bench.MODELS + bench.OTHER_MODELS if name not in ("minilm", "vit_tiny")
]
ORIGINAL = "float32"
MAX_ERROR = 0.02


def twin_file(original: Path) -> Path:
    """Its inputs, weights and outputs are all float16."""
    path = original.with_stem(original.stem + TWIN)
    if not path.exists():
        onnx.save(convert_float_to_float16(onnx.load(original)), path)
    return path


def race_half(name: str, args: argparse.Namespace, cache: Path) -> Race:
    path = bench.model_file(args.folder, name)
    inputs, want = bench.sample(path)
    theirs = start_peers(PEERS, path, inputs, args.threads)
    with bench.served_call(path, inputs, args.threads, cache, args.precision) as ours:
        return race(name, ours, theirs, want, MAX_ERROR, args, MAX_ROUNDING)


def race_twin(name: str, args: argparse.Namespace, cache: Path) -> Race:
    path = bench.model_file(args.folder, name.removesuffix(TWIN))
    inputs, want = bench.sample(path)
    halved = {key: x.astype(np.float16) for key, x in inputs.items()}
    with (
        bench.served_call(twin_file(path), halved, args.threads, cache) as twin,
        bench.served_call(path, inputs, args.threads, cache) as original,
    ):
        return race(name, twin, {ORIGINAL: original}, want, MAX_ERROR, args)


def main() -> None:
    parser = argument_parser(__doc__, MODELS + TWINS)
    parser.add_argument("--precision", default="half", help="tensord's, beside OpenVINO")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        races = [race_half(name, args, cache) for name in args.models if not name.endswith(TWIN)]
        print_races(races, list(PEERS), their_errors=True)
        races = [race_twin(name, args, cache) for name in args.models if name.endswith(TWIN)]
        print_races(races, [ORIGINAL])


if __name__ == "__main__":
    main()
