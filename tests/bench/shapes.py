"""One pass over requests of natural sizes: through the socket of a daemon that has just become
ready, beside fresh sessions of ONNX Runtime in this process."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from clients.python import tensord
from tests.bench.peers import open_session
from tests.bench.rounds import PAUSE_SECONDS
from tests.bench.run import model_file
from tests.bench.workloads import WORKLOADS, Inputs, Request
from tests.support.daemon import ROOT, Daemon, encode_inference, relative_error

Row = tuple[str, str, str, bool]  # what, the figure, the target, and whether it is met
MAX_ERROR = 1e-3
LEAST_SPEEDUP, MOST_MB, MOST_SLOWDOWN_TO_READY = 1.1, {"pages": 600}, 2


@dataclass
class Pass:
    seconds: Counter[str] = field(default_factory=Counter)  # by model
    outputs: list[np.ndarray] = field(default_factory=list)


def one_pass(requests: list[Request], infer: Callable[[str, Inputs], np.ndarray]) -> Pass:
    result = Pass()
    time.sleep(PAUSE_SECONDS)
    for name, inputs in requests:
        start = time.perf_counter()
        result.outputs.append(infer(name, inputs))
        result.seconds[name] += time.perf_counter() - start
    return result


def onnxruntime_pass(requests: list[Request], paths: dict[str, Path], threads: int) -> Pass:
    sessions = {name: open_session(path, threads) for name, path in paths.items()}
    return one_pass(requests, lambda name, inputs: sessions[name].run(None, inputs)[0])


def tensord_pass(requests: list[Request], daemon: Daemon) -> Pass:
    with tensord.Client(socket=daemon.socket) as client:
        return one_pass(requests, lambda name, x: next(iter(client.infer(name, x).values())))


def serving(paths: dict[str, Path], threads: int, cache: Path) -> Daemon:
    models = {name: {"path": path.resolve()} for name, path in paths.items()}
    return Daemon(config={"threads": threads, "models": models}, cache=cache)


def seconds_to_ready(daemon: Daemon) -> float:
    for name, model in daemon.models.items():
        if model["state"] != "READY":
            sys.exit(f"{name}: {model['error']}")
    return float(daemon.startup_seconds)


def typical_inputs(requests: list[Request], name: str) -> Inputs:
    own = [inputs for model, inputs in requests if model == name]
    return sorted(own, key=lambda inputs: sum(x.size for x in inputs.values()))[len(own) // 2]


def save_with_fixed_shapes(path: Path, inputs: Inputs, folder: Path) -> Path:
    model = onnx.load(path)
    for port in model.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True):
            dim.dim_value = size
    onnx.save(model, folder / path.name)
    return folder / path.name


def largest_error(requests: list[Request], got: Pass, want: Pass) -> float:
    errors = [relative_error(*pair) for pair in zip(got.outputs, want.outputs, strict=True)]
    for (name, inputs), error in zip(requests, errors, strict=True):
        if not error <= MAX_ERROR:
            shapes = {key: x.shape for key, x in inputs.items()}
            sys.exit(f"{name} at {shapes} differs from ONNX Runtime by {error:.2g}")
    return float(max(errors))


def print_kernels(daemon: Daemon, requests: list[Request], names: Iterable[str]) -> None:
    """Each model's slowest kernels, on a request of the median size."""
    for name in names:
        inputs = typical_inputs(requests, name)
        request = "POST", f"/v2/models/{name}/profile", *encode_inference(inputs)
        runs = [json.loads(daemon.request(*request)[1])["kernels"] for _ in range(5)]
        kernels = [min(same, key=lambda kernel: kernel["ns"]) for same in zip(*runs, strict=True)]
        total = sum(kernel["ns"] for kernel in kernels)
        print(f"{name} at {[x.shape for x in inputs.values()]}: {total / 1e3:.0f} µs")
        for kernel in sorted(kernels, key=lambda kernel: -kernel["ns"])[:40]:
            rate = kernel["flops"] / max(kernel["ns"], 1)
            print(f"{kernel['ns'] / 1e3:9.1f} µs {rate:6.1f} GFLOP/s  {kernel['name'][:100]}")


def speed_row(what: str, ours: Iterable[float], theirs: Iterable[float]) -> Row:
    own, other = statistics.median(ours), statistics.median(theirs)
    figure = f"{other / own:.2f} ({own:.3f} s against {other:.3f} s)"
    target = f"at least {LEAST_SPEEDUP}"
    return f"{what} against ONNX Runtime", figure, target, other / own >= LEAST_SPEEDUP


def measure(workload: str, args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    requests = list(WORKLOADS[workload]())
    paths = {name: model_file(args.folder, name) for name in dict(requests)}
    ours, theirs, errors, ready, peaks, waits, compiled = [], [], [], [], [], 0.0, 0.0
    for turn in range(args.rounds):
        want = onnxruntime_pass(requests, paths, args.threads)
        with serving(paths, args.threads, scratch / "cache") as daemon:
            ready.append(seconds_to_ready(daemon))
            compiled -= daemon.metric("tensord_kernels_compiled_total")
            got = tensord_pass(requests, daemon)
            peaks.append(daemon.memory_bytes("VmHWM") / 1e6)
            waits += daemon.metric("tensord_compile_waits_total")
            compiled += daemon.metric("tensord_kernels_compiled_total")
            if args.kernels and not turn:
                print_kernels(daemon, requests, paths)
        errors.append(largest_error(requests, got, want))
        ours.append(got.seconds)
        theirs.append(want.seconds)
        del got, want

    yield speed_row("Speed", (s.total() for s in ours), (s.total() for s in theirs))
    for name in paths if len(paths) > 1 else []:
        yield speed_row(f"Speed of {name}", (s[name] for s in ours), (s[name] for s in theirs))
    what = f"Largest relative error in {len(requests)} requests"
    yield what, f"{max(errors):.1e}", f"at most {MAX_ERROR}", True
    most = MOST_MB.get(workload)
    target = f"under {most} MB" if most else "none"
    yield "Peak memory", f"{max(peaks):.0f} MB", target, not most or max(peaks) < most
    yield "Requests that waited for the compiler", f"{waits:.0f}", "0", not waits
    yield "Kernels compiled during the passes", f"{compiled:.0f}", "0", not compiled
    if args.no_fixed:
        return
    for name, path in paths.items():
        paths[name] = save_with_fixed_shapes(path, typical_inputs(requests, name), scratch)
    with serving(paths, args.threads, scratch / "another cache") as daemon:
        fixed = seconds_to_ready(daemon)
    figure = f"{ready[0] / fixed:.2f} ({ready[0]:.1f} s against {fixed:.1f} s)"
    target, is_met = f"at most {MOST_SLOWDOWN_TO_READY}", ready[0] <= MOST_SLOWDOWN_TO_READY * fixed
    yield "Time to ready against fixed shapes", figure, target, is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--rounds", type=int, default=9, help="each with a new daemon; the first has an empty cache"
    )
    parser.add_argument("--kernels", action="store_true", help="also list the slowest kernels")
    parser.add_argument("--no-fixed", action="store_true", help="compile no fixed shapes")
    args = parser.parse_args()
    if set(args.workloads) - set(WORKLOADS):
        parser.error(f"the workloads are {', '.join(WORKLOADS)}")
    onnxruntime.set_default_logger_severity(3)

    print(f"{args.threads} threads; the machine's load is {os.getloadavg()[0]:.1f}\n")
    print("| Workload | What | Measured | Target | Met |\n" + "| --- " * 5 + "|")
    for workload in args.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            for *cells, met in measure(workload, args, Path(scratch)):
                print("|", " | ".join([workload, *cells, "yes" if met else "no"]), "|", flush=True)


if __name__ == "__main__":
    main()
