"""How close llvm-mca puts the inner loops of matrix products to the peak of each family of ARM
cores."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support.daemon import run
from tests.support.models import random_tensor, save_model

ITERATIONS = 1000
# For each row of devices/targets/machine.c: a core, the core whose model llvm-mca should use, and
# how many vector multiply-adds start in a cycle. LLVM 19 takes the A76 and A78 for an A57.
CORES = [
    ("cortex-a53", "cortex-a53", 1),
    ("cortex-a55", "cortex-a55", 1),  # its model allows two fmla by lane, and so passes 100%
    ("cortex-a510", "cortex-a510", 2),  # as it is modelled, with the wider of its two vector units
    ("cortex-a510", "cortex-a710", 2),  # the same code on its large sibling, for bfdot
    ("cortex-a72", "cortex-a72", 1),
    ("cortex-a76", "neoverse-n1", 2),
    ("cortex-a78", "neoverse-n1", 2),
    ("cortex-a720", "cortex-a720", 2),
    ("neoverse-v2", "neoverse-v2", 4),
]
# What each case asks tensorc for, and the instructions that may do its arithmetic. The first that a
# kernel has counts.
CASES = {
    "float32": ("fp32", ["fmla"]),
    "half": ("half", ["bfmmla", "bfdot", "fmla.8h"]),
    "int8": ("fp32", ["smmla", "sdot", "smlal"]),
}


def save_product(path: Path, kind: str) -> Path:
    if kind != "int8":
        text = "net (float[240, 256] x) => (float[240, 256] y) { y = MatMul(x, w) }"
        return save_model(path, text, w=random_tensor(256, 256))
    text = """net (int8[240, 256] x) => (int8[240, 256] y) {
        y = QLinearMatMul(x, scale, zero, w, scale, zero, scale, zero) }"""
    weights = np.random.default_rng(0).integers(-127, 128, (256, 256), np.int8)
    return save_model(path, text, w=weights, scale=np.float32(0.01), zero=np.int8(0))


def count(loop: str, instruction: str) -> int:
    name, _, lanes = instruction.partition(".")
    return len(re.findall(rf"^\s*{name}2?\s.*{lanes}", loop, re.MULTILINE))


def inner_loop(assembly: str, instruction: str) -> str:
    """Of the blocks that branch to their own start, the one with the most arithmetic."""
    blocks = re.finditer(
        r"^(\.LBB\w+):.*\n(?:(?!\.LBB).*\n)*?\s*(?:b\.|cb)\w+.*\1\n", assembly, re.M
    )
    return max((block[0] for block in blocks), key=lambda loop: count(loop, instruction))


def cycles(loop: str, core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles:\s*(\d+)", report)[0]) / ITERATIONS


def measure(model: Path, kind: str, core: str, modelled_as: str, per_cycle: int) -> str | None:
    """None if the core has nothing for this case."""
    precision, instructions = CASES[kind]
    options = [
        "--target",
        f"llvm -mtriple=aarch64-linux-gnu -mcpu={core}",
        "--precision",
        precision,
    ]
    assembly = run("tensorc", model, *options, "--emit", "asm").stdout
    instruction = next((name for name in instructions if count(assembly, name)), None)
    if not instruction:
        return None
    loop = inner_loop(assembly, instruction)
    work, time = count(loop, instruction), cycles(loop, modelled_as)
    others, share = count(loop, r"[a-z]\S*") - work, work / per_cycle / time
    cells = [core, modelled_as, kind, f"{work} `{instruction}`", others, f"{time:.1f}"]
    return f"| {' | '.join(map(str, cells))} | {share:.0%} |"


def main() -> None:
    print("| Core | Modelled as | Type | Arithmetic | Other instructions | Cycles | Of the peak |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        models = {kind: save_product(Path(scratch) / f"{kind}.onnx", kind) for kind in CASES}
        rows = (measure(model, kind, *core) for core in CORES for kind, model in models.items())
        print("\n".join(filter(None, rows)))


if __name__ == "__main__":
    main()
