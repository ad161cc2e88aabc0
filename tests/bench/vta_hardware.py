"""Holds the cycles of VTA's cost model against those of its Verilated hardware, and checks that
both give the same bytes. The cycles do not depend on this machine."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.bench.vta import TINY, model_path, print_head, print_row
from tests.support import vta
from tests.support.daemon import BIN, ROOT, Daemon

BASELINE = "baseline"  # ResNet-18's layers, as TVM published them


def build_library() -> Path:
    subprocess.run(["cmake", "--build", BIN.parent, "--target", "vta-hardware"], check=True)
    return BIN.parent / "vta-hardware" / "libtensord-vta.so"


def measure(path: Path, section: dict, scratch: Path) -> tuple[dict, list[dict], float]:
    """The outputs, the profile of VTA's kernels, and the daemon's CPU seconds for one run."""
    config = {"vta": section, "models": {"net": {"path": path, "target": "vta"}}}
    with Daemon(config=config, cache=scratch / "cache") as daemon:
        inputs = vta.random_inputs(daemon, "net")
        clock = (~daemon.process.pid << 3) | 2  # what clock_getcpuclockid gives on Linux
        start = time.clock_gettime(clock)
        outputs = daemon.infer("net", inputs)
        seconds = time.clock_gettime(clock) - start
        kernels = vta.profile_of(daemon, "net")
    return outputs, [kernel for kernel in kernels if "counters" in kernel], seconds


def cycles_of(kernels: list[dict]) -> np.ndarray:
    return np.array([kernel["counters"]["cycles"] for kernel in kernels])


def compare(name: str, path: Path, library: Path, scratch: Path) -> None:
    section = vta.vta_section(scratch, TARGET="tsim")
    want, simulated, _ = measure(path, section, scratch)
    got, kernels, seconds = measure(path, section | {"library": library}, scratch)
    if not all(np.array_equal(got[port], want[port]) for port in want):
        sys.exit(f"{name}: the hardware's output is not the simulator's")
    modelled, real = cycles_of(simulated), cycles_of(kernels)
    errors = modelled / real - 1
    worst = np.abs(errors).argmax()
    print_row(name, len(real), int(real.sum()), int(modelled.sum()),
              f"{modelled.sum() / real.sum() - 1:+.1%}",
              f"{errors.min():+.1%} to {errors.max():+.1%}",
              f"{kernels[worst]['name']}: {modelled[worst]:,} for {real[worst]:,}",
              f"{real.sum() / seconds / 1e6:.1f}")  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*TINY, BASELINE])
    parser.add_argument("--library", type=Path, help="by default it is built")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    args = parser.parse_args()
    library = (args.library or build_library()).resolve()
    print_head("Model", "Kernels", "Cycles of the hardware", "Of the cost model", "Its error",
               "For one kernel", "The worst", "Million cycles a CPU second")  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in args.models:
            is_baseline = name == BASELINE
            path = vta.save_baseline(scratch)[0] if is_baseline else model_path(args.folder, name)
            compare(name, path, library, scratch)


if __name__ == "__main__":
    main()
