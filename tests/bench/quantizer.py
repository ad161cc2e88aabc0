"""Judges `tensorc --quantize` on trained networks: its error and size beside ONNX Runtime's static
quantiser, and what `--target vta` gives on the simulator. Then its peak memory."""

import argparse
import contextlib
import io
import itertools
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import timm
import torch
from matplotlib import cbook
from onnxruntime.quantization import CalibrationMethod
from PIL import Image

from tests.bench.vta import print_head, print_row
from tests.support import vta
from tests.support.daemon import BIN, ROOT, Daemon, run
from tests.support.quantize import quantize_model, unfused_session

NETWORKS = {"resnet18": "resnet18.a1_in1k", "mobilenet_v2": "mobilenetv2_100.ra_in1k"}
# scikit-image's photographs and Matplotlib's. Each half calibrates, and is judged on the other.
HALVES = {
    "A": ["astronaut.png", "brick.png", "camera.png", "coffee.png", "coins.png", "grass.png",
          "hubble_deep_field.jpg", "ihc.png", "page.png"],
    "B": ["cell.png", "chelsea.png", "clock_motion.png", "grace_hopper.jpg", "gravel.png",
          "moon.png", "motorcycle_left.png", "retina.jpg", "rocket.jpg"],
}  # fmt: skip
VIEWS, SIDE = 4, 224
METHODS = {
    "min-max": (CalibrationMethod.MinMax, {}),
    "moving average": (CalibrationMethod.MinMax, {"CalibMovingAverage": True}),
    "entropy": (CalibrationMethod.Entropy, {}),
    "99.999%": (CalibrationMethod.Percentile, {"CalibPercentile": 99.999}),
    "99.99%": (CalibrationMethod.Percentile, {"CalibPercentile": 99.99}),
    "99.9%": (CalibrationMethod.Percentile, {"CalibPercentile": 99.9}),
}
MOST_ERROR_RATIO, MOST_SIZE, LEAST_UTILISATION = 1.1, 0.4, 0.55
SAMPLE_COUNTS, MOST_MEMORY_GROWTH = (10, 200), 1.05
PRINT_PEAK_KIB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
Inputs = list[dict[str, np.ndarray]]


def export(folder: Path, name: str) -> Path:
    path = folder / f"{name}_trained.onnx"
    if not path.exists():
        model = timm.create_model(NETWORKS[name], pretrained=True).eval()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, (torch.zeros(1, 3, SIDE, SIDE),), str(path), dynamo=False,
                              input_names=["x"], output_names=["y"], opset_version=17)  # fmt: skip
    return path


def views_of(name: str) -> Inputs:
    path = distribution("scikit-image").locate_file(f"skimage/data/{name}")
    if name == "grace_hopper.jpg":
        path = cbook.get_sample_data(name, asfileobj=False)
    return views_of_file(Path(str(path)), VIEWS)


def views_of_file(path: Path, count: int) -> Inputs:
    """The central square, and then smaller ones from anywhere."""
    picture = Image.open(path).convert("RGB")
    random, views = np.random.default_rng(list(path.name.encode())), []
    for view in range(count):
        side = min(picture.size) * (random.uniform(0.5, 0.9) if view else 0.95)
        left, top = (np.array(picture.size) - side) * (random.random(2) if view else 0.5)
        square = picture.resize((SIDE, SIDE), Image.BICUBIC, (left, top, left + side, top + side))
        pixels = (np.array(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        views.append({"x": np.float32(pixels.transpose(2, 0, 1)[None])})
    return views


def answers(infer: Callable[[dict], np.ndarray], inputs: Inputs) -> np.ndarray:
    return np.concatenate([infer(sample) for sample in inputs])


def error_of(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def onnxruntime_answers(path: Path, inputs: Inputs) -> np.ndarray:
    session = unfused_session(path)
    return answers(lambda sample: session.run(None, sample)[0], inputs)


def their_model(path: Path, half: str, method: str, samples: Inputs) -> Path:
    result = path.with_name(f"{path.stem}_{half}_{list(METHODS).index(method)}.onnx")
    if not result.exists():
        kind, options = METHODS[method]
        with contextlib.redirect_stdout(io.StringIO()):
            quantize_model(path, result, samples=samples, calibrate_method=kind,
                           extra_options=options)  # fmt: skip
    return result


def our_model(path: Path, samples: Inputs, target: str, scratch: Path) -> Path:
    (scratch / "samples").mkdir(exist_ok=True)
    for i, sample in enumerate(samples):
        np.save(scratch / "samples" / f"{i}.npy", sample["x"])
    result = scratch / f"{target}.json"
    run("tensorc", path, "--quantize", scratch / "samples", "--target", target, "-o", result)
    return result


def top_classes(got: np.ndarray, want: np.ndarray) -> str:
    same = got.argmax(1) == want.argmax(1)
    return f"{same[::VIEWS].sum()}/{len(same) // VIEWS}, {same.sum()}/{len(same)}"


def measure(path: Path, half: str, scratch: Path) -> list[str]:
    """Prints a row, and returns the targets that it misses."""
    samples = [view for name in HALVES[half] for view in views_of(name)]
    others = [view for name in HALVES["B" if half == "A" else "A"] for view in views_of(name)]
    want = onnxruntime_answers(path, others)
    theirs = {m: onnxruntime_answers(their_model(path, half, m, samples), others) for m in METHODS}
    best = min(theirs, key=lambda method: error_of(theirs[method], want))

    paths = {target: our_model(path, samples, target, scratch) for target in ("cpu", "vta")}
    models = {target: {"path": paths[target], "target": target} for target in paths}
    models["vta"]["fallback"] = False
    with Daemon(config={"vta": vta.vta_section(scratch), "models": models}) as daemon:
        ours = answers(lambda sample: daemon.infer("cpu", sample)["y"], others)
        on_vta = answers(lambda sample: daemon.infer("vta", sample)["y"], others)
        cycles, steps, _ = vta.vta_totals(vta.profile_of(daemon, "vta"))
    size = sum(file.stat().st_size for file in scratch.glob("cpu.*")) / path.stat().st_size
    errors = [error_of(got, want) for got in (ours, theirs[best], on_vta)]
    print_row(path.stem, half, f"{size:.1%}", f"{errors[0]:.4f}", top_classes(ours, want),
              f"{errors[1]:.4f} ({best})", top_classes(theirs[best], want), f"{errors[2]:.4f}",
              top_classes(on_vta, want), cycles, f"{steps / cycles:.1%}")  # fmt: skip
    leads = np.diff(np.sort(want)[::VIEWS, -2:])[:, 0]
    swapped = (on_vta.argmax(1) != want.argmax(1))[::VIEWS]
    met = {"error": errors[0] <= MOST_ERROR_RATIO * errors[1], "size": size < MOST_SIZE}
    if path.stem.startswith("resnet18"):
        met["utilisation"] = steps / cycles >= LEAST_UTILISATION
        lost = ", ".join(f"{lead:.2f}" for lead in leads[swapped])
        met[f"top class on VTA, where the float model's leads by {lost}"] = not swapped.any()
    return [f"{path.stem}, {half}: {target}" for target in met if not met[target]]


def count_top_classes(path: Path, half: str, photographs: Inputs, scratch: Path) -> None:
    """The model for VTA runs on the CPU, which gives the same bytes and is much quicker."""
    samples = [view for name in HALVES[half] for view in views_of(name)]
    top = onnxruntime_answers(path, photographs).argmax(1)
    theirs = (
        onnxruntime_answers(their_model(path, half, m, samples), photographs) for m in METHODS
    )
    model = {"path": our_model(path, samples, "vta", scratch), "target": "cpu"}
    with Daemon(config={"models": {"m": model}}) as daemon:
        ours = answers(lambda sample: daemon.infer("m", sample)["y"], photographs)
    same, *others = (np.sum(got.argmax(1) == top) for got in (ours, *theirs))
    print_row(path.stem, half, len(photographs), same, max(others))


def peak_mib(path: Path, count: int, scratch: Path) -> float:
    folder = scratch / str(count)
    folder.mkdir()
    np.save(scratch / "sample.npy", views_of("coffee.png")[0]["x"])
    for i in range(count):
        (folder / f"{i}.npy").symlink_to(scratch / "sample.npy")
    command = [BIN / "tensorc", path, "--quantize", folder, "-o", scratch / "net.json"]
    # Through a small process, since a child's peak starts as its parent's size.
    measured = subprocess.run([sys.executable, "-c", PRINT_PEAK_KIB, *command], check=True,
                              capture_output=True, text=True)  # fmt: skip
    return int(measured.stdout.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(NETWORKS))
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    parser.add_argument("--photographs", type=Path, help="a folder of JPEG files, for top classes")
    args = parser.parse_args()
    files = sorted(args.photographs.glob("*.[jJ][pP]*[gG]")) if args.photographs else []
    if args.photographs and not files:
        parser.error(f"{args.photographs} has no JPEG files")
    args.folder.mkdir(parents=True, exist_ok=True)
    print_head("Model", "Samples", "Size", "Error", "Top class", "ONNX Runtime's error",
               "Top class", "Error on VTA", "Top class", "Cycles", "Utilisation")  # fmt: skip
    missed = []
    for name in args.models:
        for half in HALVES:
            with tempfile.TemporaryDirectory() as scratch:
                missed += measure(export(args.folder, name), half, Path(scratch))
    if files:
        photographs = [view for file in files for view in views_of_file(file, 1)]
        print_head("Model", "Samples", "Photographs", "Same top class for VTA", "ONNX Runtime's")
        for name, half in itertools.product(args.models, HALVES):
            with tempfile.TemporaryDirectory() as scratch:
                count_top_classes(export(args.folder, name), half, photographs, Path(scratch))
    print_head("Model", *(f"MiB for {count} samples" for count in SAMPLE_COUNTS))
    for name in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            few, many = (
                peak_mib(export(args.folder, name), n, Path(scratch)) for n in SAMPLE_COUNTS
            )
        print_row(name, round(few), round(many))
        if many > MOST_MEMORY_GROWTH * few:
            missed.append(f"{name}: memory")
    if missed:
        sys.exit("missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
