"""Checks the GPU back ends on this machine's GPU, and times them beside PyTorch with cuDNN."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.bench.peers import open_session
from tests.bench.run import model_file, sample_inputs
from tests.support.daemon import BIN, ROOT, Daemon, relative_error, run
from tests.support.gpu import run_kernel_tests

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "minilm"]
TIMED_BESIDE_PYTORCH = MODELS[:3]
TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "half": 2e-2}
PRECISIONS = {"cuda": ["fp32", "fp16"], "vulkan": ["fp32", "half"]}
# The least geometric mean of PyTorch's time over ours.
GOALS = {"fp32": 1.0, "fp16": 0.6}


class Checklist:
    def __init__(self) -> None:
        self.failures = 0

    def note(self, holds: bool, what: str) -> None:
        self.failures += not holds
        print(f"{'ok    ' if holds else 'FAILED'} {what}", flush=True)

    def attempt(self, what: str, check: Callable[..., object], *args, **options) -> None:
        try:
            check(*args, **options)
        except (AssertionError, subprocess.CalledProcessError) as error:
            self.note(False, f"{what}\n{error}")
        else:
            self.note(True, what)


def compile_and_try(path: Path, shapes: list[str], target: str, wrapper: list[str]) -> None:
    """With --for-cache, the compiler runs the model on the GPU."""
    with tempfile.NamedTemporaryFile() as bundle:
        command = [BIN / "tensorc", path, *shapes, "--target", target, "--for-cache"]
        subprocess.run([*wrapper, *command, "-o", bundle.name], check=True)


def shape_options(inputs: dict[str, np.ndarray]) -> list[str]:
    return [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items()]


def target_text(kind: str, precision: str) -> str:
    return kind if precision == "fp32" else f"{kind} -precision={precision}"


def check_kernels(checks: Checklist, kind: str, precision: str, paths: list[Path]) -> None:
    target = target_text(kind, precision)
    rounds = {"schedules": range(20), "layers": range(12)}
    checks.attempt(f"{target}: schedules", run_kernel_tests, target, os.environ, **rounds)
    if not kind.startswith("cuda"):
        return
    if not shutil.which("compute-sanitizer"):
        checks.note(False, "compute-sanitizer is not installed")
        return
    for tool in ("memcheck", "racecheck", "synccheck"):
        wrapper = ["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}"]
        what, layers = f"{target}: {tool} of", range(6)
        checks.attempt(
            f"{what} layers", run_kernel_tests, target, os.environ, wrapper, layers=layers
        )
        for path in paths:
            shapes = shape_options(sample_inputs(open_session(path, 1)))
            exact = f"{target} -from_device=0" if ":" not in kind else target
            checks.attempt(f"{what} {path.stem}", compile_and_try, path, shapes, exact, wrapper)


def serve_and_time(
    checks: Checklist, path: Path, kind: str, precision: str, args: argparse.Namespace
) -> float | None:
    """The median milliseconds from the inputs in host memory to the outputs there."""
    what, inputs = f"{kind} {precision} {path.stem}", sample_inputs(open_session(path, 1))
    shapes = [{name: x.shape for name, x in inputs.items()}]
    on_gpu = {"path": path, "target": kind, "precision": precision, "fallback": False}
    models = {"gpu": on_gpu | {"shapes": shapes}, "cpu": {"path": path, "target": "cpu"}}
    with tempfile.TemporaryDirectory() as cache:
        if args.tune:
            tuning = ["--target", target_text(kind, precision), "--tune", args.tune]
            tuning += ["--cache-dir", cache, "--emit", "graph"]
            run("tensorc", path, *shape_options(inputs), *tuning)
        with Daemon(config={"models": models}, cache=cache) as daemon:
            status = daemon.models["gpu"]
            if status["error"]:
                checks.note(False, f"{what}: {status['error']}")
                return None
            got, want = daemon.infer("gpu", inputs), daemon.infer("cpu", inputs)
            error = max(relative_error(got[name], want[name]) for name in want)
            totals = []
            for _ in range(args.runs + 1):
                daemon.infer("gpu", inputs)
                (stats,) = daemon.get("/v2/models/gpu/stats")["model_stats"]
                totals.append(stats["inference_stats"]["compute_infer"]["ns"])
    ms = float(np.median(np.diff(totals))) * 1e-6
    holds = error < TOLERANCES[precision] and "cpu" not in status["kernels"]
    checks.note(holds, f"{what}: error {error:.1e}, kernels {status['kernels']}, {ms:.3f} ms")
    return ms


def time_pytorch(name: str, precision: str, runs: int) -> float:
    """The same span as ours: one CUDA graph that has the copies from and to pinned memory."""
    import torch
    from torch.fx.experimental.optimization import fuse

    from tests.bench import export

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    form = {"device": "cuda", "dtype": torch.float32}
    if precision == "fp16":
        form |= {"dtype": torch.float16, "memory_format": torch.channels_last}
    model = fuse(export.MODELS[name]().eval()).to(**form)
    image, scores = torch.randn(export.IMAGE).pin_memory(), torch.empty(1, 1000).pin_memory()

    def infer() -> None:
        on_device = image.to("cuda", non_blocking=True).to(**form)
        scores.copy_(model(on_device).float(), non_blocking=True)

    graph, stream, times = torch.cuda.CUDAGraph(), torch.cuda.Stream(), []
    with torch.no_grad():
        with torch.cuda.stream(stream):
            for _ in range(5):
                infer()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            infer()
    for _ in range(runs):
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def compare_with_pytorch(checks: Checklist, precision: str, ours: dict, runs: int) -> None:
    import torch

    names = [name for name in TIMED_BESIDE_PYTORCH if ours.get(name)]
    if not torch.cuda.is_available() or not names:
        checks.note(False, f"{precision}: no timing beside PyTorch, which must have CUDA")
        return
    theirs = {name: time_pytorch(name, precision, runs) for name in names}
    mean = statistics.geometric_mean(theirs[name] / ours[name] for name in names)
    figures = ", ".join(f"{name} {theirs[name]:.3f} ms" for name in names)
    checks.note(mean >= GOALS[precision], f"{precision}: {mean:.2f}x PyTorch's speed ({figures})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names in export.py")
    parser.add_argument("--targets", default="cuda,opencl", help="such as opencl:1")
    parser.add_argument("--tune", metavar="SECONDS", help="tune each model first")
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--models-only", action="store_true", help="skip the tests of kernels")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    args = parser.parse_args()

    if not args.models_only and not (BIN / "unit-tests").exists():
        subprocess.run(["cmake", BIN.parent, "-DTENSORD_TESTS=ON"], check=True)
        subprocess.run(["cmake", "--build", BIN.parent, "--parallel"], check=True)
    print(run("tensorctl", "devices").stdout, flush=True)
    checks, paths = Checklist(), [model_file(args.folder, name) for name in args.models]
    for kind in args.targets.split(","):
        for precision in PRECISIONS.get(kind.partition(":")[0], ["fp32"]):
            if not args.models_only:
                check_kernels(checks, kind, precision, paths)
            ours = {
                path.stem: serve_and_time(checks, path, kind, precision, args) for path in paths
            }
            if kind.startswith("cuda"):
                compare_with_pytorch(checks, precision, ours, args.runs)
    sys.exit(1 if checks.failures else 0)


if __name__ == "__main__":
    main()
