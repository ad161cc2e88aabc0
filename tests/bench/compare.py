"""Times this build beside another build of tensord, such as the last release's, on the benchmarks'
models. Quantised models must give the same bytes in both."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime

from tests.bench import quantized
from tests.bench import run as bench
from tests.bench.peers import open_session
from tests.bench.rounds import seconds_of
from tests.support.daemon import BIN, ROOT, Daemon
from tests.support.tflite import Reference

MODELS = [*bench.MODELS, *(f"{name}_int8" for name in quantized.NETWORKS), *quantized.TINY]
TURN_SECONDS = 0.03


def find_model(folder: Path, name: str) -> tuple[Path, dict[str, np.ndarray]]:
    if name in quantized.TINY:
        path = Path(os.environ["TENSORD_TEST_DATA"], "models", f"{name}.tflite")
        return path, Reference(path).random_inputs(np.random.default_rng(0))
    is_quantized = name.endswith("_int8")
    path = (quantized.model_file if is_quantized else bench.model_file)(
        folder, name.removesuffix("_int8")
    )
    return path, bench.sample_inputs(open_session(path, 1))


def median_of_turn(call: Callable[[], object]) -> float:
    call()
    times = [seconds_of(call)]
    while sum(times) < TURN_SECONDS:
        times.append(seconds_of(call))
    return statistics.median(times)


def print_kernels(daemons: list[Daemon], name: str) -> None:
    profiles = [[d.post(f"/v2/models/{name}/profile", "") for d in daemons] for _ in range(5)]
    for kernels in zip(*(p["kernels"] for turn in profiles for p in turn), strict=True):
        ours, theirs = (statistics.median(k["ns"] for k in kernels[i::2]) / 1e3 for i in (0, 1))
        print(f"{ours:9.1f} {theirs:9.1f} {ours - theirs:+8.1f}  {kernels[0]['name'][:90]}")


def measure(args: argparse.Namespace, name: str, caches: Path) -> list[list[float]]:
    """Each turn's times. Daemons are started several times, since memory lies differently."""
    path, inputs = find_model(args.folder, name)
    turns = []
    for start in range(args.starts):
        with ExitStack() as stack:
            daemons = [
                stack.enter_context(
                    bench.serving(path, inputs, args.threads, caches, programs, args.target)
                )
                for programs in (BIN, args.other / "bin")
            ]
            calls = [stack.enter_context(bench.shared_request(d, name, inputs)) for d in daemons]
            ours, theirs = (call() for call in calls)
            if name.endswith("_int8") or ours.dtype.kind != "f":
                if not np.array_equal(ours, theirs):
                    sys.exit(f"{name}: the builds give different bytes")
            else:
                bench.checked_error(name, ours, theirs, "the other build's")
            turns += [[median_of_turn(call) for call in calls] for _ in range(args.turns)]
            if args.kernels and not start:
                print_kernels(daemons, name)
    return turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's folder")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--starts", type=int, default=4)
    parser.add_argument("--turns", type=int, default=20, help="for each start")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--kernels", action="store_true", help="also list µs for each kernel")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    args = parser.parse_intermixed_args()
    onnxruntime.set_default_logger_severity(3)  # the quantiser leaves unused weights to warn of

    print("| Model | This build ms | The other ms | Ratio |\n" + "| --- " * 4 + "|")
    for name in args.models:
        with tempfile.TemporaryDirectory() as caches:
            turns = measure(args, name, Path(caches))
        ours, theirs = (statistics.median(times) * 1e3 for times in zip(*turns, strict=True))
        ratio = statistics.median(a / b for a, b in turns)
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ratio:.3f} |", flush=True)


if __name__ == "__main__":
    main()
