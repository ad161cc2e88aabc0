"""Times float32 models through tensord's Unix socket, beside its peers in this process."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from clients.python import tensord
from tests.bench.peers import PEERS, Call, Inputs, open_session
from tests.bench.race import Race, argument_parser, print_races, print_table, race, start_peers
from tests.bench.rounds import seconds_of
from tests.support.daemon import BIN, Daemon, relative_error, run

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "squeezenet1_1", "minilm"]
OTHER_MODELS = ["densenet121", "efficientnet_b0", "googlenet", "regnet_x_400mf",
                "shufflenet_v2_x1_0", "convnext_atto", "vit_tiny"]  # fmt: skip
TOKENS = 128
MAX_ERROR = 1e-4


@dataclass
class Start:
    model: str
    cold_s: float
    warm_s: float
    onnxruntime_load_s: float
    resident_mb: float
    error_as_graph_json: float


def model_file(folder: Path, name: str) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        exporter = Path(__file__).with_name("export.py")
        subprocess.run([sys.executable, exporter, folder, name], check=True)
    return path


def sample_inputs(session: onnxruntime.InferenceSession) -> Inputs:
    random = np.random.default_rng(0)
    if session.get_inputs()[0].name != "input_ids":
        return {i.name: random.standard_normal(i.shape, np.float32) for i in session.get_inputs()}
    return {
        "input_ids": random.integers(1000, 20000, (1, TOKENS)),
        "attention_mask": np.ones((1, TOKENS), np.int64),
        "token_type_ids": np.zeros((1, TOKENS), np.int64),
    }


@contextmanager
def serving(
    path: Path,
    inputs: Inputs,
    threads: int,
    cache: Path,
    programs: Path = BIN,
    target: str = "auto",
    precision: str = "fp32",
) -> Iterator[Daemon]:
    """A daemon that has the model ready for these inputs, and allows shared memory."""
    shapes = [{key: x.shape for key, x in inputs.items()}]
    model = {
        "path": str(path.resolve()),
        "shapes": shapes,
        "target": target,
        "precision": precision,
    }
    config = {"threads": threads, "listen": {"shared_memory": True}, "models": {path.stem: model}}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(config, file)
        file.flush()
        with Daemon("--config", file.name, cache=cache, programs=programs) as daemon:
            assert daemon.models[path.stem]["state"] == "READY", daemon.log
            yield daemon


@contextmanager
def shared_request(daemon: Daemon, name: str, inputs: Inputs) -> Iterator[Call]:
    """A call that runs the model through shared memory, and returns its first output."""
    with tensord.Client(socket=daemon.socket) as client:

        def share(array: np.ndarray) -> np.ndarray:
            shared = client.shared_array(array.shape, array.dtype)
            shared[...] = array
            return shared

        outputs = {key: share(np.zeros_like(y)) for key, y in client.infer(name, inputs).items()}
        request = client.prepare(name, {key: share(x) for key, x in inputs.items()}, outputs)
        yield lambda: next(iter(request().values()))


@contextmanager
def served_call(
    path: Path, inputs: Inputs, threads: int, cache: Path, precision: str = "fp32"
) -> Iterator[Call]:
    with (
        serving(path, inputs, threads, cache, target="cpu", precision=precision) as daemon,
        shared_request(daemon, path.stem, inputs) as call,
    ):
        yield call


def sample(path: Path) -> tuple[Inputs, np.ndarray]:
    """Inputs, and ONNX Runtime's first output for them."""
    session = open_session(path, 1)
    inputs = sample_inputs(session)
    return inputs, session.run(None, inputs)[0]


def checked_error(
    who: str, got: np.ndarray, want: np.ndarray, truth: str = "ONNX Runtime's"
) -> float:
    error = float(relative_error(got, want))
    if not error <= MAX_ERROR:
        sys.exit(f"the output of {who} differs from {truth} by {error:.2g}")
    return error


def measure_speed(path: Path, args: argparse.Namespace) -> Race:
    inputs, want = sample(path)
    theirs = start_peers(PEERS, path, inputs, args.threads)
    with (
        tempfile.TemporaryDirectory() as cache,
        served_call(path, inputs, args.threads, Path(cache)) as ours,
    ):
        return race(path.stem, ours, theirs, want, MAX_ERROR, args)


def measure_start(path: Path, threads: int, scratch: Path) -> Start:
    name = path.stem
    inputs, want = sample(path)
    load = statistics.median(seconds_of(lambda: open_session(path, threads)) for _ in range(5))

    def startup_seconds(cache: Path) -> float:
        with serving(path, inputs, threads, cache) as daemon:
            return float(daemon.startup_seconds)

    cold = statistics.median(startup_seconds(scratch / str(i)) for i in range(3))
    warm = statistics.median(startup_seconds(scratch / "0") for _ in range(5))
    with (
        serving(path, inputs, threads, scratch / "cold") as daemon,
        shared_request(daemon, name, inputs) as request,
    ):
        request()
        resident = daemon.memory_bytes("VmHWM") / 1e6

    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    converted = scratch / f"{name}.json"
    run("tensorc", path, *shapes, "--emit", "graph-json", "-o", converted)
    with serving(converted, inputs, threads, scratch / "0") as daemon:
        got = next(iter(daemon.infer(name, inputs).values()))
    return Start(name, cold, warm, load, resident, checked_error(converted.name, got, want))


def print_starts(starts: list[Start]) -> None:
    heads = ["Model", "Cold start s", "Warm start s", "ONNX Runtime load s", "Peak memory MB",
             "Error as graph JSON"]  # fmt: skip
    rows = [
        [s.model, f"{s.cold_s:.2f}", f"{s.warm_s:.2f}", f"{s.onnxruntime_load_s:.2f}",
         f"{s.resident_mb:.0f}", f"{s.error_as_graph_json:.0e}"]
        for s in starts
    ]  # fmt: skip
    if rows:
        print_table(heads, rows)


def draw_chart(races: list[Race], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tensord"})
    figure, axes = pyplot.subplots(figsize=(7, 0.35 * len(races) + 1), layout="constrained")
    bars = axes.barh([r.model for r in races], [r.lead for r in races], 0.7, color="#1f6feb")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel(f"tensord's speed over the fastest of {', '.join(PEERS)}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(
        path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
    )


def main() -> None:
    parser = argument_parser(__doc__, MODELS + OTHER_MODELS)
    parser.add_argument("--no-starts", action="store_true", help="skip start-up times and memory")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--chart", type=Path, help="also draw the leads into this file")
    args = parser.parse_args()

    paths = [model_file(args.folder, name) for name in args.models]
    races, starts = [measure_speed(path, args) for path in paths], []
    for path in paths:
        if path.stem in MODELS and not args.no_starts:
            with tempfile.TemporaryDirectory() as scratch:
                starts.append(measure_start(path, args.threads, Path(scratch)))
    if args.chart:
        draw_chart(races, args.chart)
    if args.json:
        print(json.dumps({"speeds": races, "starts": starts}, default=asdict, indent=2))
        return
    print_races([r for r in races if r.model in MODELS], list(PEERS))
    print_races([r for r in races if r.model not in MODELS], list(PEERS))
    print_starts(starts)


if __name__ == "__main__":
    main()
