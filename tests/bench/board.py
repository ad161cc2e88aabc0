"""Many models on one board: who waits, who gets the time, memory under a limit, and batches."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clients.python import tensord
from tests.bench.run import model_file
from tests.bench.service import Row
from tests.support.daemon import BIN, DATATYPES, ROOT, Daemon, relative_error
from tests.support.models import onnxruntime_outputs, random_tensor, save_model

ENCODER = "whisper_encoder"
TOKENS = ["input_ids", "attention_mask", "token_type_ids"]


@dataclass
class Setting:
    folder: Path
    wake_word: Path
    before: Path | None
    scale: float

    def serve(self, models: dict[str, Any], programs: Path = BIN, **limits: int) -> Daemon:
        config = {"models": models, "limits": limits}
        daemon = Daemon(config=config, cache=self.folder / "board-cache", programs=programs)
        assert not any(model["error"] for model in daemon.models.values()), daemon.log
        return daemon

    def entry(self, name: str) -> dict[str, Any]:
        return {"path": model_file(self.folder, name).resolve()}


def start_load(daemon: Daemon, model: str, seconds: float, *options: str) -> subprocess.Popen[str]:
    command = [BIN / "tensorctl", "--socket", daemon.socket, "bench", model, "--json", *options]
    return subprocess.Popen([*command, f"--seconds={seconds}"], stdout=subprocess.PIPE, text=True)


def throughput(load: subprocess.Popen[str]) -> float:
    report = json.loads(load.communicate()[0])
    assert load.returncode == 0 and not report["refused"]
    return float(report["requests_per_second"])


def listen(daemon: Daemon, is_busy: Callable[[], bool]) -> list[float]:
    """Calls the wake word every 30 ms while the load lasts, and returns the milliseconds."""
    (port,) = daemon.get("/v2/models/wake")["inputs"]
    frame = {port["name"]: np.zeros(np.abs(port["shape"]), DATATYPES[port["datatype"]])}
    times, due = [], time.perf_counter()
    with tensord.Client(socket=daemon.socket) as client:
        client.infer("wake", frame, sequence_id=1, sequence_start=True)
        while is_busy():
            due += 0.03
            time.sleep(max(due - time.perf_counter(), 0))
            start = time.perf_counter()
            client.infer("wake", frame, sequence_id=1)
            times.append((time.perf_counter() - start) * 1e3)
    return times


def wake_word(setting: Setting) -> Iterator[Row]:
    times, speeds = [], []
    with setting.serve({"wake": {"path": setting.wake_word}, ENCODER: setting.entry(ENCODER)}) as d:
        for _ in range(max(int(5 * setting.scale), 1)):
            alone = throughput(start_load(d, ENCODER, 2))
            load = start_load(d, ENCODER, 3)
            times += listen(d, lambda load=load: load.poll() is None)
            speeds.append(throughput(load) / alone)
    median, tail, speed = *np.percentile(times, [50, 95]), statistics.median(speeds)
    what = "`okay_nabu` every 30 ms, beside whisper-tiny's encoder in a loop"
    yield what, f"median {median:.2f} ms, 95th percentile {tail:.2f} ms", "under 5 ms", tail < 5
    yield "The encoder's speed meanwhile", f"{speed:.0%}", "at least 85%", speed >= 0.85


def compute_seconds(daemon: Daemon) -> np.ndarray:
    """Of a and b, just as a request to a has ended, since only then is its time counted."""

    def of(model: str) -> float:
        return float(daemon.metric(f'tensord_compute_seconds_total{{model="{model}"}}'))

    earlier = of("a")
    daemon.wait_for(lambda: of("a") > earlier and of("b"))
    return np.array([of("a"), of("b")])


def shares(setting: Setting) -> Iterator[Row]:
    pairs = [(ENCODER, ENCODER, 1), ("resnet18", "resnet18", 4), (ENCODER, "resnet18", 4)]
    for first, second, clients in pairs:
        with setting.serve({"a": setting.entry(first), "b": setting.entry(second)}) as daemon:
            loads = (
                start_load(daemon, "a", 1e3),
                start_load(daemon, "b", 1e3, f"--clients={clients}"),
            )
            start = compute_seconds(daemon)
            time.sleep(6 * setting.scale)
            a, b = compute_seconds(daemon) - start
            for load in loads:
                load.terminate()
                load.communicate()
        what = f"The time that {first} gets with 1 client, beside {second} with {clients}"
        yield what, f"{a / (a + b):.1%}", "45% to 55%", 0.45 <= a / (a + b) <= 0.55


def alone(setting: Setting) -> Iterator[Row]:
    """The two builds take short turns, on the same bundle, so that only the daemon differs."""
    if not setting.before:
        return
    for name, seconds, turns in [
        ("mobilenet_v2", 0.1, 16),
        ("resnet18", 0.1, 16),
        (ENCODER, 0.3, 6),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            bundle, ratios = Path(scratch) / "m.bundle", []
            compiler = setting.before / "bin" / "tensorc"
            subprocess.run(
                [compiler, setting.entry(name)["path"], "-o", bundle],
                check=True,
                capture_output=True,
            )
            for _ in range(max(int(3 * setting.scale), 1)):
                with ExitStack() as stack:
                    daemons = [
                        stack.enter_context(setting.serve({"m": {"path": bundle}}, programs))
                        for programs in (setting.before / "bin", BIN)
                    ]
                    for turn in range(turns):
                        order = daemons[:: 1 if turn % 2 else -1]
                        speeds = {d: throughput(start_load(d, "m", seconds)) for d in order}
                        ratios.append(speeds[daemons[0]] / speeds[daemons[1]])
        change = statistics.median(ratios) - 1
        what = f"The time of {name} alone, against the other build"
        yield what, f"{change:+.1%}", "at most +2%", change <= 0.02


def save_layers(path: Path, seed: int) -> Path:
    """Five layers of 4 MiB each."""
    layers = " ".join(f"p{i} = MatMul(a{i}, w{i}) a{i + 1} = Tanh(p{i})" for i in range(5))
    text = f"layers (float[64, 1024] a0) => (float[64, 1024] a5) {{ {layers} }}"
    weights = {f"w{i}": random_tensor(1024, 1024, seed=5 * seed + i) / 32 for i in range(5)}
    return save_model(path, text, **weights)


def rotation(setting: Setting) -> Iterator[Row]:
    inputs, limit = {"a0": random_tensor(64, 1024)}, 100 << 20
    with tempfile.TemporaryDirectory() as scratch:
        paths = {f"m{i}": save_layers(Path(scratch) / f"m{i}.onnx", i) for i in range(10)}
        wanted = {name: onnxruntime_outputs(path, inputs)["a5"] for name, path in paths.items()}
        with Daemon(config={"models": {}}) as daemon:
            idle, times = daemon.memory_bytes(), []
            models = {name: {"path": path} for name, path in paths.items()}
            daemon.reload({"models": models, "limits": {"max_memory": limit}})
            for name in list(paths) * max(int(20 * setting.scale), 2):
                start = time.perf_counter()
                got = daemon.infer(name, inputs)["a5"]
                times.append(time.perf_counter() - start)
                assert relative_error(got, wanted[name]) < 1e-4
            peak = daemon.memory_bytes("VmHWM")
    what = "Ten models of 20 MiB in turn under a limit of 100 MiB: the peak resident size"
    figure = f"{peak / 2**20:.0f} MiB, where an idle daemon has {idle / 2**20:.0f}"
    yield what, figure, "at most 10% above the limit, plus that", peak <= 1.1 * limit + idle
    yield (
        "An answer that has to load its model",
        f"{statistics.median(times) * 1e3:.0f} ms",
        "",
        True,
    )


def batches(setting: Setting) -> Iterator[Row]:
    """Both have their usual shape specialised from the start, as they would after a while."""

    def entry(rows: int) -> dict[str, Any]:
        return setting.entry("minilm") | {"shapes": [{name: [rows, 16] for name in TOKENS}]}

    models = {"plain": entry(1), "joined": entry(8) | {"batch": {"max_size": 8, "max_wait": "2ms"}}}
    with setting.serve(models) as daemon:
        options = ["--clients=16", *(f"--shape={name}=1x16" for name in TOKENS)]
        rounds = [
            [throughput(start_load(daemon, name, 1, *options)) for name in models]
            for _ in range(max(int(7 * setting.scale), 1))
        ]
    (without, joined), gain = np.median(rounds, 0), statistics.median(b / a for a, b in rounds)
    figure = f"{without:.0f} to {joined:.0f} requests a second, {gain:.2f} times"
    yield "16 clients of MiniLM at 16 tokens, with `batch`", figure, "1.5 times", gain >= 1.5


PARTS = [wake_word, shares, alone, rotation, batches]


def main() -> None:
    names = [part.__name__ for part in PARTS]
    data = Path(os.environ.get("TENSORD_TEST_DATA", "."))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=names, help=f"of {', '.join(names)}")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    parser.add_argument("--wake-word", type=Path, default=data / "models" / "okay_nabu.tflite")
    parser.add_argument("--before", type=Path, help="another build, for the part alone")
    parser.add_argument("--scale", type=float, default=1, help="of the length of each part")
    args = parser.parse_args()
    if "wake_word" in args.parts and not args.wake_word.exists():
        parser.error("the part wake_word needs --wake-word, the path of okay_nabu.tflite")
    setting = Setting(args.folder.resolve(), args.wake_word.resolve(), args.before, args.scale)

    print("| What | Measured | Target | Met |\n| --- | --- | --- | --- |")
    for name in args.parts:
        for *cells, met in PARTS[names.index(name)](setting):
            print("|", " | ".join([*cells, "yes" if met else "no"]), "|", flush=True)


if __name__ == "__main__":
    main()
