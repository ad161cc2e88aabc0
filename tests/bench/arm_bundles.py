"""The sizes of bundles for ARM boards, as multiples of their models'. With --run, the errors of
each dot instruction under qemu instead, which needs the preset aarch64 built."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.bench import quantized
from tests.bench import run as bench
from tests.bench.peers import open_session
from tests.support.daemon import ROOT, Daemon, relative_error, run
from tests.support.emulation import emulate

INT8 = "_int8"
MODELS = bench.MODELS + bench.OTHER_MODELS + [name + INT8 for name in quantized.NETWORKS]
BOARDS = ["rasp3b", "ultra96", "rasp4b", "rasp4b64", "rasp5", "rk3588"]
MAX_GROWTH, MAX_ERROR = 1.5, 0.02
ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu="
HALF_ROWS = {"fmla": "rasp5", "bfdot": ARM + "cortex-a510", "bfmmla": ARM + "cortex-a720"}
INT8_ROWS = {"smlal": "rasp4b64", "sdot": "rasp5", "smmla": ARM + "cortex-a720"}


def model_file(folder: Path, name: str) -> Path:
    suite = quantized if name.endswith(INT8) else bench
    return suite.model_file(folder, name.removesuffix(INT8))


def print_sizes(paths: list[Path], boards: list[str], scratch: Path) -> bool:
    print(f"| Model | MB | {' | '.join(boards)} |\n{'| --- ' * (len(boards) + 2)}|")
    bundle, largest = scratch / "net.bundle", 0.0
    for path in paths:
        size, growths = path.stat().st_size, []
        for board in boards:
            run("tensorc", path, "--target", board, "-o", bundle)
            growths.append(bundle.stat().st_size / size)
        cells = " | ".join(f"{growth:.2f}" for growth in growths)
        print(f"| {path.stem} | {size / 1e6:.1f} | {cells} |", flush=True)
        largest = max(largest, *growths)
    return largest <= MAX_GROWTH


def print_errors(paths: list[Path], scratch: Path) -> bool:
    """Floats are held against ONNX Runtime's float32, and int8 against this machine's bytes."""
    print("| Model | Instruction | Error |\n| --- | --- | --- |")
    board, bundle, passed = emulate("aarch64", "max", scratch), scratch / "net.bundle", True
    for path in paths:
        is_exact = path.stem.endswith(INT8)
        if is_exact:
            inputs = bench.sample_inputs(open_session(path, 1))
            with Daemon(path) as daemon:
                want, *_ = daemon.infer(path.stem, inputs).values()
        else:
            inputs, want = bench.sample(path)
        for row, target in (INT8_ROWS if is_exact else HALF_ROWS).items():
            precision = "fp32" if is_exact else "half"
            run("tensorc", path, "--target", target, "--precision", precision, "-o", bundle)
            with board.daemon(bundle) as daemon:
                got, *_ = daemon.infer(bundle.stem, inputs).values()
            error = relative_error(got, want)
            print(f"| {path.stem} | `{row}` | {error:.2g} |", flush=True)
            passed &= error <= (0 if is_exact else MAX_ERROR)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--boards", nargs="+", default=BOARDS)
    parser.add_argument("--run", action="store_true")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    args = parser.parse_args()
    paths = [model_file(args.folder, name) for name in args.models]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        passed = (
            print_errors(paths, scratch) if args.run else print_sizes(paths, args.boards, scratch)
        )
    if not passed:
        sys.exit("a figure is over its limit")


if __name__ == "__main__":
    main()
