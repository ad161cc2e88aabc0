"""SmolLM2 and Whisper, from Python through the socket, beside ONNX Runtime in this process and
llama.cpp."""

import argparse
import json
import math
import operator
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from tokenizers import Tokenizer

from clients.python import tensord
from tests.bench.board import listen
from tests.bench.conversations import (
    Start,
    empty_caches,
    generate,
    in_onnxruntime,
    in_tensord,
    logits_along,
)
from tests.bench.peers import open_session
from tests.bench.rounds import PAUSE_SECONDS, median_ms_in_turns, seconds_of
from tests.bench.service import Row
from tests.support.daemon import ROOT, Daemon, run
from tests.support.speech import speak

PROMPT, STEPS, LONG_PROMPT = 20, 64, 512
SENTENCE = "The quick brown fox jumps over the lazy dog."
SMOL_TITLES = {"smol": "SmolLM2, float32", "smol_q4": "SmolLM2, 4 bits"}


@dataclass
class Setting:
    folder: Path
    wake_word: Path
    threads: int
    rounds: int

    def exported(self, name: str) -> Path:
        if not (self.folder / name).exists():
            export = [sys.executable, "-m", "tests.bench.export_decoders", self.folder, name]
            subprocess.run(export, check=True, cwd=ROOT)
        return self.folder / name

    def smol(self, name: str) -> dict[str, Any]:
        return {"path": self.exported(name) / "model.onnx", "state": "auto"}

    def text(self, name: str) -> list[int]:
        """Some thousand tokens of English."""
        tokenizer = Tokenizer.from_file(str(self.exported(name) / "tokenizer.json"))
        return list(tokenizer.encode(" ".join((ROOT / "LICENSE").read_text().split()) * 8).ids)

    @contextmanager
    def serve(self, **models: dict[str, Any]) -> Iterator[tuple[Daemon, tensord.Client]]:
        config = {"models": models, "threads": self.threads}
        with Daemon(config=config, cache=self.folder / "decoders-cache") as daemon:
            assert not any(model["error"] for model in daemon.models.values()), daemon.log
            with tensord.Client(socket=daemon.socket) as client:
                yield daemon, client


@cache
def memory_bandwidth(threads: int) -> float:
    """Bytes a second that so many threads read, at best, from more than any cache holds."""
    parts = np.array_split(np.ones(1 << 27, np.int64), threads)
    with ThreadPoolExecutor(threads) as pool:
        seconds = min(seconds_of(lambda: list(pool.map(np.max, parts))) for _ in range(15))
    return sum(part.nbytes for part in parts) / seconds


def bytes_of_weights_in_a_step(path: Path) -> int:
    """As they are stored. Of the tables that it gathers from, a step reads only a row."""
    step = run("tensorc", path, "--state", "auto", "--program", "step", "--emit", "plan").stdout
    plan = json.loads(step)
    nodes, attrs = plan["nodes"], plan["attrs"]
    read = {i for node in nodes if "take" not in node["name"] for i, _, _ in node["inputs"]}
    entries = [plan["node_row_ptr"][i] for i in read if nodes[i]["name"].startswith("weight_")]
    return sum(
        math.prod(attrs["shape"][1][i])
        * np.dtype(attrs["dltype"][1][i].replace("bf", "f")).itemsize
        for i in entries
    )


def lead_row(what: str, ours: float, theirs: dict[str, float], target: float) -> Row:
    way = min(theirs, key=theirs.__getitem__)
    lead = theirs[way] / ours
    figure = f"{ours:.2f} ms; ONNX Runtime with {way} {theirs[way]:.2f} ms: {lead:.2f} times"
    return what, figure, f"{target} times", lead >= target


def seconds_of_a_step(start: Start, prompt: list[int]) -> float:
    """The mean over a conversation."""
    step = start()
    logits, began = step(prompt), time.perf_counter()
    for _ in range(STEPS):
        logits = step([int(logits.argmax())])
    return (time.perf_counter() - began) / STEPS


def step_ms(setting: Setting, starts: list[Start], prompt: list[int]) -> list[float]:
    calls = [partial(seconds_of_a_step, start, prompt) for start in starts]
    return median_ms_in_turns(calls, setting.rounds, timer=operator.call)


def difference_row(title: str, ours: Start, theirs: Start, prompt: list[int], most: float) -> Row:
    tokens = generate(theirs, prompt, STEPS - 1)
    got, want = (logits_along(start, prompt, tokens) for start in (ours, theirs))
    singly = logits_along(theirs, prompt[:1], prompt[1:] + tokens)[len(prompt) - 1 :]
    largest, same = np.abs(got - want).max(), np.sum(got.argmax(1) == want.argmax(1))
    figure = (
        f"{largest:.2g}, or {largest / np.abs(want).max():.2g} of the largest logit, with {same} "
        f"of {len(got)} likeliest tokens the same. ONNX Runtime differs from itself by "
        f"{np.abs(singly - want).max():.2g} if it gets the prompt token by token"
    )
    return f"{title}: the largest difference of a logit", figure, f"{most}", largest <= most


def without_rounding(path: Path) -> Path:
    """The same weights, in products that do not round their inputs to 8 bits."""
    model = onnx.load(path, load_external_data=False)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    onnx.save(model, unrounded := path.with_name("unrounded.onnx"))
    return unrounded


def rounding_rows(setting: Setting, ours: Start, theirs: Start, prompt: list[int]) -> Iterator[Row]:
    """A last bit can decide a rounding to 8 bits, and the layers after it make more of that."""
    title, path = SMOL_TITLES["smol_q4"], without_rounding(setting.smol("smol_q4")["path"])
    exact = in_onnxruntime(open_session(path, setting.threads), {}, can_share=False)["arrays"]
    tokens = generate(theirs, prompt, STEPS - 1)
    got, their, want = (logits_along(start, prompt, tokens) for start in (ours, theirs, exact))
    ours_off, theirs_off = (np.sqrt(np.mean((x - want) ** 2)) for x in (got, their))
    what = f"{title}: the root mean square difference from `accuracy_level` 0"
    yield what, f"{ours_off:.3f}; ONNX Runtime {theirs_off:.3f}", "", True
    with setting.serve(chat={"path": path, "state": "auto"}) as (_, client):
        title += ", both at `accuracy_level` 0"
        yield difference_row(title, in_tensord(client, "chat"), exact, prompt, 0.1)


def growth_row(
    setting: Setting, title: str, starts: list[Start], text: list[int], read: float
) -> Row:
    """`read` is the seconds that one position of the cache takes to read."""
    times: list[list[float]] = [[], []]
    for _ in range(setting.rounds):
        for start, own, middle in zip(starts, times, (100, 1000), strict=True):
            step = start()
            step(text[: middle - 20])
            tokens = text[middle - 20 : middle + 10]
            own += [seconds_of(partial(step, [token])) for token in tokens][10:]
    early, late = (statistics.median(own) * 1e3 for own in times)
    cost = 900 * read * 1e3
    figure = f"{early:.2f} and {late:.2f} ms: {late - early:+.2f} ms"
    target = f"reading 900 more positions, {cost:.2f} ms"
    return f"{title}: steps 100 and 1,000", figure, target, late - early <= cost


@cache
def llama_cpp_ms(model: Path, threads: int, rounds: int) -> tuple[float, float]:
    """A step and the long prompt, as llama-bench times them in its own process."""

    def median_ms(*options: object) -> float:
        command = ["llama-bench", "-m", model, "-t", threads, "-r", rounds, "-o", "json", *options]
        time.sleep(PAUSE_SECONDS)
        report = subprocess.run([*map(str, command)], capture_output=True, check=True).stdout
        return float(statistics.median(json.loads(report)[0]["samples_ns"]) / 1e6)

    return median_ms("-p", 0, "-n", STEPS, "-d", PROMPT) / STEPS, median_ms(
        "-p", LONG_PROMPT, "-n", 0
    )


def llama_cpp_rows(setting: Setting, step: float, prompt: float) -> Iterator[Row]:
    if not (shutil.which("llama-bench") and shutil.which("llama-quantize")):
        print("llama.cpp is left out: put conda-forge's llama.cpp on the PATH", file=sys.stderr)
        return
    model = setting.exported("smol_gguf") / "model.gguf"
    their_step, their_prompt = llama_cpp_ms(model, setting.threads, setting.rounds)
    for what, ours, theirs in [
        ("a step", step, their_step),
        (f"{LONG_PROMPT} tokens, with only the last one's logits", prompt, their_prompt),
    ]:
        yield (
            f"llama.cpp, Q4_0: {what}",
            f"{theirs:.2f} ms: {theirs / ours:.2f} times ours",
            "",
            True,
        )


def smol_rows(setting: Setting, name: str, lead: float, most_difference: float) -> Iterator[Row]:
    entry, title, text = setting.smol(name), SMOL_TITLES[name], setting.text(name)
    session, prompt = open_session(entry["path"], setting.threads), text[:PROMPT]
    theirs = in_onnxruntime(session, {}, can_share=name == "smol_q4")
    file_bytes = sum(file.stat().st_size for file in entry["path"].parent.glob("model.onnx*"))
    position_bytes = sum(x.nbytes for x in empty_caches(session, 1).values())
    bandwidth = memory_bandwidth(setting.threads)
    with setting.serve() as (daemon, _):
        idle = daemon.memory_bytes()
    with setting.serve(chat=entry) as (daemon, client):
        ours = in_tensord(client, "chat")
        yield difference_row(title, ours, theirs["arrays"], prompt, most_difference)
        if name == "smol_q4":
            yield from rounding_rows(setting, ours, theirs["arrays"], prompt)
        step, *others = step_ms(setting, [ours, *theirs.values()], prompt)
        yield lead_row(f"{title}: a step", step, dict(zip(theirs, others, strict=True)), lead)
        read = bytes_of_weights_in_a_step(entry["path"]) + (PROMPT + STEPS / 2) * position_bytes
        rate = read / step * 1e3
        share = f"{rate / bandwidth:.0%} of the memory's {bandwidth / 1e9:.1f}"
        figure = f"{read / 1e6:.0f} MB at {rate / 1e9:.1f} GB/s: {share}"
        yield f"{title}: the weights and cache that a step reads", figure, "", True

        generate(ours, prompt, STEPS)
        resident, most = daemon.memory_bytes(), 1.3 * file_bytes + (PROMPT + STEPS) * position_bytes
        sizes = f"the file has {file_bytes / 1e6:.0f}, an idle daemon {idle / 1e6:.0f}"
        figure = f"{resident / 1e6:.0f} MB; {sizes}"
        yield (
            f"{title}: resident memory",
            figure,
            f"{(most + idle) / 1e6:.0f} MB",
            resident <= most + idle,
        )

        calls = [
            partial(generate, start, text[:LONG_PROMPT], 0) for start in (ours, *theirs.values())
        ]
        long, *others = median_ms_in_turns(calls, setting.rounds)
        what = f"{title}: a prompt of {LONG_PROMPT} tokens"
        yield lead_row(what, long, dict(zip(theirs, others, strict=True)), 1.1)
        starts = [ours, in_tensord(client, "chat")]
        yield growth_row(setting, title, starts, text, position_bytes / bandwidth)
    if name == "smol_q4":
        yield from llama_cpp_rows(setting, step, long)


def float32(setting: Setting) -> Iterator[Row]:
    return smol_rows(setting, "smol", 1.1, 1e-3)


def four_bits(setting: Setting) -> Iterator[Row]:
    return smol_rows(setting, "smol_q4", 1.3, 0.1)


def whisper(setting: Setting) -> Iterator[Row]:
    from transformers import WhisperFeatureExtractor

    folder = setting.exported("whisper")
    encoder, decoder = (
        folder / "onnx" / f"{n}.onnx" for n in ("encoder_model", "decoder_model_merged")
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    special = ["startoftranscript", "en", "transcribe", "notimestamps", "endoftext"]
    *opening, end = (tokenizer.token_to_id(f"<|{name}|>") for name in special)
    extracted = WhisperFeatureExtractor()(speak(SENTENCE), sampling_rate=16000, return_tensors="np")
    sound = {"input_features": extracted["input_features"]}
    given = {"encoder_hidden_states": open_session(encoder, setting.threads).run(None, sound)[0]}
    theirs = in_onnxruntime(open_session(decoder, setting.threads), given, can_share=False)
    models = {"encoder": {"path": encoder}, "decoder": {"path": decoder, "state": "auto"}}
    with setting.serve(**models) as (_, client):
        heard = client.infer("encoder", sound)["last_hidden_state"]
        ours = in_tensord(client, "decoder", {"encoder_hidden_states": heard})
        got, want = (
            tokenizer.decode(tokens[: tokens.index(end)]).strip()
            for start in (ours, theirs["arrays"])
            for tokens in [generate(start, opening, STEPS) + [end]]
        )
        yield "Whisper: the transcript", f'"{got}"', f'ONNX Runtime\'s, "{want}"', got == want
        prompt = (opening + tokenizer.encode(f" {SENTENCE}" * 2, add_special_tokens=False).ids)[
            :PROMPT
        ]
        yield difference_row("Whisper", ours, theirs["arrays"], prompt, 1e-3)
        step, *others = step_ms(setting, [ours, *theirs.values()], prompt)
        yield lead_row(
            "Whisper: a step of the decoder", step, dict(zip(theirs, others, strict=True)), 1.5
        )


def converse(
    socket: Path, prompt: list[int], tokens: list[int], times: int
) -> tuple[np.ndarray, float]:
    """The logits, and by how much those of the conversation's repeats differ from them."""
    with tensord.Client(socket=socket) as client:
        start = in_tensord(client, "chat")
        first = logits_along(start, prompt, tokens)
        repeats = (logits_along(start, prompt, tokens) for _ in range(times - 1))
        return first, max((np.abs(logits - first).max() for logits in repeats), default=0)


def together(setting: Setting) -> Iterator[Row]:
    """Each conversation has a process, so that none holds up the wake word's client."""
    text = setting.text("smol_q4")
    parts = [(text[at : at + PROMPT], text[at + PROMPT :][:STEPS]) for at in range(0, 400, 100)]
    models = {"chat": setting.smol("smol_q4"), "wake": {"path": setting.wake_word}}
    with setting.serve(**models) as (daemon, _), ProcessPoolExecutor(len(parts)) as pool:
        alone = [converse(daemon.socket, *part, 1)[0] for part in parts]
        talks = [pool.submit(converse, daemon.socket, *part, setting.rounds) for part in parts]
        times = listen(daemon, lambda: not any(talk.done() for talk in talks))
        results = [talk.result() for talk in talks]
    largest = max(
        np.abs(got - want).max() + spread
        for (got, spread), want in zip(results, alone, strict=True)
    )
    what = "Four conversations at once in 4 bits: the largest difference from each alone"
    yield what, f"{largest:.2g}", "0", largest == 0
    median, tail = np.percentile(times, [50, 95])
    figure = f"median {median:.2f} ms, 95th percentile {tail:.2f} ms"
    yield "`okay_nabu` every 30 ms beside them", figure, "under 5 ms", tail < 5


PARTS = {part.__name__: part for part in (float32, four_bits, whisper, together)}


def main() -> None:
    data = Path(os.environ.get("TENSORD_TEST_DATA", "."))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    parser.add_argument("--wake-word", type=Path, default=data / "models" / "okay_nabu.tflite")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if "together" in args.parts and not args.wake_word.exists():
        parser.error("the part together needs --wake-word, the path of okay_nabu.tflite")
    setting = Setting(args.folder.resolve(), args.wake_word.resolve(), args.threads, args.rounds)

    print("| What | Measured | Target | Met |\n| --- | --- | --- | --- |")
    for name in args.parts:
        for what, figure, target, met in PARTS[name](setting):
            verdict = "" if not target else "yes" if met else "no"
            print("|", " | ".join([what, figure, target, verdict]), "|", flush=True)


if __name__ == "__main__":
    main()
