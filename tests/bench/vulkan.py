"""Times `target: vulkan` beside ncnn's Vulkan back end, on the same driver and from host memory to
host memory. Errors are from ONNX Runtime's output in float32."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.bench import run as bench
from tests.bench.peers import Call, CannotRunError, Inputs, ncnn_call
from tests.bench.race import MAX_ROUNDING, Race, argument_parser, error_of, print_races, race
from tests.bench.rounds import seconds_of

# ncnn's converter cannot do MiniLM.
MODELS = [name for name in bench.MODELS + bench.OTHER_MODELS if name != "minilm"]
MAX_ERRORS = {"fp32": 1e-3, "half": 0.1}
STORAGE = {"fp16_packed": True, "fp16_storage": True}
# The options that each of our precisions leaves to ncnn, and its algorithms for a convolution.
ARITHMETIC = {"fp32": [{}], "half": [STORAGE | {"fp16_arithmetic": True}, STORAGE]}
ALGORITHMS = [
    {},
    {"winograd43_convolution": False},
    {"winograd_convolution": False, "sgemm_convolution": False},
]
TRIES = 3


def best_of_ncnn(
    path: Path, inputs: Inputs, want: np.ndarray, precision: str, threads: int
) -> dict[str, Call]:
    """Its fastest settings that give the right output. Empty if there are none."""
    calls = []
    for options in (a | b for a in ARITHMETIC[precision] for b in ALGORITHMS):
        try:
            call = ncnn_call(path, inputs, threads, vulkan_compute=True, **options)
            if error_of(call(), want) <= MAX_ROUNDING:
                calls.append(call)
        except CannotRunError as reason:
            print(f"ncnn cannot run {path.stem}: {reason}", file=sys.stderr)
    turns = [[seconds_of(call) for call in calls] for _ in range(TRIES)]
    return {"ncnn": calls[np.min(turns, axis=0).argmin()]} if calls else {}


def race_on_vulkan(name: str, precision: str, args: argparse.Namespace, cache: Path) -> Race:
    path = bench.model_file(args.folder, name)
    inputs, want = bench.sample(path)
    theirs = best_of_ncnn(path, inputs, want, precision, args.threads)
    with (
        bench.serving(
            path, inputs, args.threads, cache, target=args.target, precision=precision
        ) as daemon,
        bench.shared_request(daemon, name, inputs) as ours,
    ):
        status = daemon.models[name]
        if list(status["kernels"]) != ["vulkan"]:
            sys.exit(f"{name} is not wholly on the GPU: {status}")
        return race(name, ours, theirs, want, MAX_ERRORS[precision], args, MAX_ROUNDING)


def main() -> None:
    import ncnn

    parser = argument_parser(__doc__, MODELS)
    parser.add_argument("--target", default="vulkan", help="the device that ncnn takes by itself")
    parser.add_argument("--precisions", default="fp32,half")
    parser.set_defaults(rounds=3)
    args = parser.parse_args()
    if not ncnn.get_gpu_count():
        sys.exit("ncnn finds no Vulkan device")
    races = []
    with tempfile.TemporaryDirectory() as cache:
        for precision in args.precisions.split(","):
            own = [race_on_vulkan(name, precision, args, Path(cache)) for name in args.models]
            print(f"{precision}, on {ncnn.get_gpu_info().device_name()}\n")
            print_races(own, ["ncnn"], their_errors=True)
            races += own
    sys.exit(any(r.lead and r.lead < 1 for r in races))


if __name__ == "__main__":
    main()
