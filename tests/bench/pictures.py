"""Times a 1080p JPEG to boxes, through a network of YOLOv8n's size at 320 by 320: tensord over its
socket, beside OpenCV and ONNX Runtime in this process."""

import ctypes
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from clients.python import tensord
from tests.bench.race import argument_parser, print_table
from tests.bench.rounds import median_ms_in_turns
from tests.support.daemon import ROOT, Daemon
from tests.support.pictures import overlap

SIDE, SCORE, IOU, LEAST_LEAD = 320, 0.5, 0.45, 1.5
PHOTOGRAPHS = ["motorcycle_left.png", "coffee.png", "astronaut.png", "rocket.jpg", "chelsea.png"]
Found = list[tuple[int, np.ndarray]]  # a class and a box


def frame() -> np.ndarray:
    """Photographs side by side. An enlarged one would have too little detail to cost any time."""
    folder = Path(str(distribution("scikit-image").locate_file("skimage/data")))
    tiles = [cv2.imread(str(folder / name))[:270, :384] for name in PHOTOGRAPHS]
    return np.vstack([np.hstack(tiles[row:] + tiles[:row]) for row in range(4)])


def letterbox(picture: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The input, its scale, and its left and top margins."""
    ratio = SIDE / max(picture.shape[:2])
    height, width = (round(side * ratio) for side in picture.shape[:2])
    left, top = (SIDE - width) // 2, (SIDE - height) // 2
    resized = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR)
    margins = (top, SIDE - height - top, left, SIDE - width - left)
    padded = cv2.copyMakeBorder(resized, *margins, cv2.BORDER_CONSTANT, value=(114, 114, 114))
    return cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True), ratio, np.array([left, top])


def keep_freed_memory() -> None:
    """Otherwise glibc may give each frame back to the kernel, which costs the peer a quarter."""
    trim_threshold, mmap_threshold = -1, -3
    for option in (trim_threshold, mmap_threshold):
        ctypes.CDLL(None).mallopt(option, 32 << 20)


def pipeline(path: Path, threads: int) -> Callable[[bytes, int], Found]:
    """As OpenCV's and Ultralytics' examples have it, but with no loop over the candidates."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    cv2.setNumThreads(1)  # its threads and ONNX Runtime's would fight over the cores

    def detect(file: bytes, mode: int) -> Found:
        picture = cv2.imdecode(np.frombuffer(file, np.uint8), mode)
        blob, ratio, margins = letterbox(picture)
        output = session.run(None, {"input": blob})[0][0]
        rows = output[:, output[4:].max(0) >= SCORE].T
        classes, scores = rows[:, 4:].argmax(1), rows[:, 4:].max(1)
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2 - margins, rows[:, 2:4]]) / ratio
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, SCORE, IOU)
        boxes[:, 2:] += boxes[:, :2]
        boxes = boxes.clip(0, picture.shape[1::-1] * 2)
        return [(classes[i], boxes[i]) for i in kept if (boxes[i, 2:] > boxes[i, :2]).all()]

    return detect


def model_file(folder: Path, sample: np.ndarray) -> Path:
    path = folder / "yolov8n_320.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, letterbox(sample)[0])
            exporter = [sys.executable, "-m", "tests.bench.yolo", file.name, path]
            subprocess.run(exporter, cwd=ROOT, check=True)
    return path


def check_agreement(ours: list[tensord.Prediction], theirs: Found) -> None:
    agree = len(ours) == len(theirs) > 0 and all(
        int(own.label) == label and overlap(np.array(own.box), box) > 0.99
        for own, (label, box) in zip(ours, theirs, strict=True)
    )
    if not agree:
        sys.exit(f"the boxes differ: {ours} against {theirs}")


def print_kernels(daemon: Daemon, file: bytes) -> None:
    times = defaultdict(list)
    for _ in range(5):
        for i, k in enumerate(daemon.post("/v2/models/camera/predict/profile", file)["kernels"]):
            times[i, k["name"]].append(k["ns"] / 1e3)
    for (_, name), own in times.items():
        print(f"{statistics.median(own):9.1f}  {name[:110]}")


def main() -> None:
    parser = argument_parser(__doc__, [])
    parser.add_argument("--kernels", action="store_true", help="also list µs for each kernel")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep what is compiled")
    args = parser.parse_args()
    keep_freed_memory()
    jpeg = cv2.imencode(".jpg", frame(), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    small = cv2.resize(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1), (SIDE, SIDE * 9 // 16))
    path = model_file(args.folder, small)
    theirs = pipeline(path, args.threads)
    entry = {"path": path, "task": {"detect": "yolov8", "score": SCORE, "iou": IOU}}
    entry["specialise"] = False  # a compile in the background would slow both sides down
    config = {"threads": args.threads, "models": {"camera": entry}}
    with (
        Daemon(config=config, cache=args.cache) as daemon,
        tensord.Client(socket=daemon.socket) as client,
    ):
        # Random weights magnify the difference between two filters. So the boxes are compared on a
        # picture that needs no resizing, and our threshold is set to give as many as the peer has.
        png = cv2.imencode(".png", small)[1].tobytes()
        check_agreement(client.predict("camera", png), theirs(png, cv2.IMREAD_COLOR))
        count = len(theirs(jpeg, cv2.IMREAD_COLOR))
        least = client.predict("camera", jpeg, min_confidence=0)[:count][-1].confidence * 0.999
        calls = {
            "tensord": lambda: client.predict("camera", jpeg, min_confidence=least),
            "OpenCV and ONNX Runtime": lambda: theirs(jpeg, cv2.IMREAD_COLOR),
            "The same, told to decode at a quarter": lambda: theirs(
                jpeg, cv2.IMREAD_REDUCED_COLOR_4
            ),
        }
        times = median_ms_in_turns(list(calls.values()), args.rounds, args.seconds)
        rows = [
            [who, f"{ms:.2f}", f"{ms / times[0]:.2f}", str(len(call()))]
            for (who, call), ms in zip(calls.items(), times, strict=True)
        ]
        if args.kernels:
            print_kernels(daemon, jpeg)
    print_table([f"A JPEG of {len(jpeg) // 1000} kB", "ms", "Times ours", "Boxes"], rows)
    if times[1] / times[0] < LEAST_LEAD:
        sys.exit(f"the lead is below {LEAST_LEAD}")


if __name__ == "__main__":
    main()
