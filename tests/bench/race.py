"""Checks tensord's output and its peers', times them in turns, and reports the lead over the
fastest peer."""

import argparse
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.bench.peers import Call, CannotRunError, Inputs, Peer
from tests.bench.rounds import ROUND_SECONDS, median_ms_in_turns
from tests.support.daemon import ROOT, relative_error

OURS = "tensord"
# Below float32, a peer stays in the race if it only rounds more coarsely than we may.
MAX_ROUNDING = 0.2


@dataclass
class Race:
    model: str
    ms: dict[str, float]  # for those that gave the right output
    errors: dict[str, float]  # for those that ran

    @property
    def lead(self) -> float | None:
        theirs = [ms for who, ms in self.ms.items() if who != OURS]
        return min(theirs) / self.ms[OURS] if theirs else None

    def time_cell(self, who: str) -> str:
        if who in self.ms:
            return f"{self.ms[who]:.2f}"
        return "wrong output" if who in self.errors else "cannot run it"

    def error_cell(self, who: str) -> str:
        return f"{self.errors[who]:.2g}" if who in self.errors else ""


def argument_parser(description: str | None, models: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", default=models)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=ROUND_SECONDS, help="of one turn")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "models")
    return parser


def error_of(got: np.ndarray, want: np.ndarray) -> float:
    if got.size != want.size:
        return np.inf
    return float(relative_error(got.reshape(want.shape).astype(want.dtype), want))


def start_peers(
    peers: dict[str, Peer], path: Path, inputs: Inputs, threads: int
) -> dict[str, Call]:
    """Those that can run the model."""
    calls = {}
    for who, start in peers.items():
        try:
            call = start(path, inputs, threads)
            call()
            calls[who] = call
        except CannotRunError as reason:
            print(f"{who} cannot run {path.stem}: {reason}", file=sys.stderr)
    return calls


def race(
    model: str,
    ours: Call,
    theirs: dict[str, Call],
    want: np.ndarray,
    max_error: float,
    args: argparse.Namespace,
    their_max_error: float | None = None,
) -> Race:
    """A peer whose output is wrong is not timed. If ours is, the benchmark ends."""
    print(f"measuring {model}", file=sys.stderr)
    calls = {OURS: ours, **theirs}
    errors = {who: error_of(call(), want) for who, call in calls.items()}
    if not errors[OURS] <= max_error:
        sys.exit(f"{model}: the output is off by {errors[OURS]:.2g}, more than {max_error}")
    right = [who for who in calls if errors[who] <= (their_max_error or max_error)]
    times = median_ms_in_turns([calls[who] for who in right], args.rounds, args.seconds)
    return Race(model, dict(zip(right, times, strict=True)), errors)


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    for row in [heads, ["---"] * len(heads), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_races(races: list[Race], peers: list[str], their_errors: bool = False) -> None:
    if not races:
        return
    timed, checked = [OURS, *peers], peers if their_errors else []
    print_table(
        ["Model", *(f"{who} ms" for who in timed), "Lead", "Error"]
        + [f"Error of {who}" for who in checked],
        [
            [r.model, *map(r.time_cell, timed), f"{r.lead:.2f}" if r.lead else ""]
            + [r.error_cell(who) for who in [OURS, *checked]]
            for r in races
        ],
    )
    if leads := {r.model: r.lead for r in races if r.lead}:
        mean, last = statistics.geometric_mean(leads.values()), min(leads, key=leads.__getitem__)
        over = "the fastest peer" if len(peers) > 1 else peers[0]
        print(f"Lead over {over}: geometric mean {mean:.2f}, least {leads[last]:.2f} ({last})\n")
