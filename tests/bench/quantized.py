"""Times int8 models: QDQ networks through the socket beside the peers, and the kernels of the
MLPerf Tiny models in TENSORD_TEST_DATA beside LiteRT with XNNPACK."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.bench import run as bench
from tests.bench.peers import PEERS, open_session
from tests.bench.race import MAX_ROUNDING, Race, argument_parser, print_races, race, start_peers
from tests.bench.rounds import PAUSE_SECONDS, median_ms_in_turns
from tests.support.quantize import errors_per_operator, quantize_model, unfused_outputs
from tests.support.tflite import Reference, assert_close

NETWORKS = ["resnet18", "mobilenet_v2"]
TINY = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "pretrainedResnet",
        "vww_96_float"]  # fmt: skip
MAX_ERROR = 0.05
# ncnn reads no QDQ, and the programs that quantise for it are not in its Python package.
QDQ_PEERS = {who: peer for who, peer in PEERS.items() if who != "ncnn"}


def model_file(folder: Path, name: str) -> Path:
    path = folder / f"{name}_int8.onnx"
    if not path.exists():
        quantize_model(bench.model_file(folder, name), path)
    return path


def measure_network(name: str, args: argparse.Namespace, cache: Path) -> Race:
    path = model_file(args.folder, name)
    inputs = bench.sample_inputs(open_session(path, 1))
    steps = max(errors.max() for errors in errors_per_operator(path, inputs).values())
    if steps > 1:
        sys.exit(f"{name}: an operator is {steps} steps off")
    (want,) = unfused_outputs(path, inputs).values()
    theirs = start_peers(QDQ_PEERS, path, inputs, args.threads)
    with bench.served_call(path, inputs, args.threads, cache) as ours:
        return race(name, ours, theirs, want, MAX_ERROR, args, MAX_ROUNDING)


def measure_tiny(path: Path, args: argparse.Namespace, cache: Path) -> None:
    reference = Reference(path)
    inputs = reference.random_inputs(np.random.default_rng(0))
    interpreter = Interpreter(str(path), num_threads=args.threads)  # XNNPACK is its default
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *inputs.values())
    ours, theirs = [], []
    with bench.serving(path, inputs, args.threads, cache) as daemon:
        assert_close(
            *daemon.infer(path.stem, inputs).values(), *reference(inputs).values(), steps=1
        )
        for _ in range(args.rounds):
            theirs.append(median_ms_in_turns([interpreter.invoke], 1, args.seconds)[0] * 1e3)
            time.sleep(PAUSE_SECONDS)
            kernels = daemon.post(f"/v2/models/{path.stem}/profile", "")["kernels"]
            ours.append(sum(kernel["ns"] for kernel in kernels) / 1e3)
    own, other = statistics.median(ours), statistics.median(theirs)
    print(f"| {path.stem} | {own:.1f} | {other:.1f} | {other / own:.2f} |")


def main() -> None:
    args = argument_parser(__doc__, NETWORKS + TINY).parse_args()
    networks = [name for name in args.models if name not in TINY]
    tiny = [name for name in args.models if name in TINY]

    with tempfile.TemporaryDirectory() as scratch:
        races = [measure_network(name, args, Path(scratch)) for name in networks]
        print_races(races, list(QDQ_PEERS), their_errors=True)
        if tiny and "TENSORD_TEST_DATA" not in os.environ:
            sys.exit("TENSORD_TEST_DATA must name the folder that has the MLPerf Tiny models")
        if tiny:
            print("| Model | tensord µs | LiteRT µs | Speed-up |\n" + "| --- " * 4 + "|")
        for name in tiny:
            path = Path(os.environ["TENSORD_TEST_DATA"], "models", f"{name}.tflite")
            measure_tiny(path, args, Path(scratch))


if __name__ == "__main__":
    main()
