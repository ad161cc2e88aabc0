"""How time and memory grow with the batch, and compile time with a graph's depth and width."""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.bench import run as bench
from tests.bench.peers import open_session
from tests.bench.rounds import median_ms_in_turns, seconds_of
from tests.support import movement
from tests.support.daemon import BIN, ROOT, run
from tests.support.models import random_tensor, save_model

FACTOR = 10


def batch_growth(folder: Path, name: str, threads: int, scratch: Path) -> tuple[float, float]:
    """Of the time and of the activations' memory."""
    requests, workspaces = [], []
    with ExitStack() as stack:
        for path in (bench.model_file(folder, n) for n in (name, f"{name}_batch{FACTOR}")):
            session = open_session(path, threads)
            inputs = bench.sample_inputs(session)
            daemon = stack.enter_context(bench.serving(path, inputs, threads, scratch))
            request = stack.enter_context(bench.shared_request(daemon, path.stem, inputs))
            bench.checked_error(path.name, request(), session.run(None, inputs)[0])
            requests.append(request)
            workspaces.append(daemon.models[path.stem]["workspace_bytes"])
        one, many = median_ms_in_turns(requests, rounds=20)
    return many / one, workspaces[1] / workspaces[0]


def save_residual_chain(path: Path, blocks: int) -> Path:
    """Every block has another width, so that no kernel is compiled for two of them."""
    lines, weights = [], {}
    for i in range(blocks):
        weights[f"up{i}"] = random_tensor(16 + i, 16, 1, 1, seed=i)
        weights[f"down{i}"] = random_tensor(16, 16 + i, 1, 1, seed=i)
        lines += [f"a{i} = Conv(x{i}, up{i})", f"b{i} = Relu(a{i})"]
        lines += [f"c{i} = Conv(b{i}, down{i})", f"x{i + 1} = Add(x{i}, c{i})"]
    ports = f"(float[1, 16, 12, 12] x0) => (float[1, 16, 12, 12] x{blocks})"
    return save_model(path, f"net {ports} {{ {' '.join(lines)} }}", **weights)


def compile_seconds(blocks: int, scratch: Path) -> float:
    path = save_residual_chain(scratch / f"chain{blocks}.onnx", blocks)
    bundle = scratch / "chain.bundle"
    times = [seconds_of(lambda: run("tensorc", path, "-o", bundle)) for _ in range(5)]
    return statistics.median(times)


def compile_cost(path: Path) -> tuple[float, float]:
    """CPU seconds and peak KiB: the least of three runs."""
    costs = []
    for _ in range(3):
        command = [BIN / "tensorc", path, "--for-cache", "-o", path.with_suffix(".bundle")]
        compiler = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(compiler.pid, 0)
        assert status == 0
        costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
    return min(costs)


def report_growth(name: str, save: Callable[[int], Path], size: int) -> None:
    small, large = (compile_cost(save(n)) for n in (size, size * FACTOR))
    growth = f"{large[0] / small[0]:.1f} times the CPU time ({large[0]:.2f} s)"
    print(f"{name}, {size} to {size * FACTOR}: {growth}, at most {large[1] / 1024:.0f} MiB")


def report_movement(path: Path) -> None:
    for kind in movement.STEPS:
        report_growth(f"chain of {kind}", partial(movement.save_chain, path, kind), 17)
    for kind in movement.PARTS:
        report_growth(f"Concat of {kind}", partial(movement.save_wide_concat, path, kind), 100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "mobilenet_v2"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # First, since a child's peak memory counts what this process held when it forked.
        report_movement(Path(scratch) / "movement.onnx")
        for name in args.models:
            time, memory = batch_growth(args.folder, name, args.threads, Path(scratch))
            print(f"{name} at batch {FACTOR}: {time:.2f} times the time, {memory:.2f} the memory")
        shallow, deep = (compile_seconds(n, Path(scratch)) for n in (16, 16 * FACTOR))
    print(f"{FACTOR} times the depth: {deep / shallow:.2f} times the compile time ({deep:.1f} s)")


if __name__ == "__main__":
    main()
