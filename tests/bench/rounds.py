"""Times calls in turns, so that a machine whose speed drifts treats them alike."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROUND_SECONDS = 0.4
# The peers' threads spin for a while after a run, and would take a core from the next turn.
PAUSE_SECONDS = 0.3
MOST_TRIES = 8

Timer = Callable[[Callable[[], object]], float]  # makes a call, and gives the seconds that count


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def stolen_ticks() -> int:
    """For how long the host of this virtual machine has kept its cores from it."""
    return int(Path("/proc/stat").read_text().split()[8])


def times_of_turn(
    call: Callable[[], object], seconds: float, timer: Timer = seconds_of
) -> list[float]:
    """A turn that lost time to the host is taken again."""
    tries = []
    for _ in range(MOST_TRIES):
        time.sleep(PAUSE_SECONDS)
        call()
        before, end = stolen_ticks(), time.perf_counter() + seconds
        times = [timer(call)]
        while time.perf_counter() < end:
            times.append(timer(call))
        if not (lost := stolen_ticks() - before):
            return times
        tries.append((lost, times))
    lost, times = min(tries)
    print(f"every try lost time to the host; keeping one that lost {lost} ticks", file=sys.stderr)
    return times


def median_ms_in_turns(
    calls: list[Callable[[], object]],
    rounds: int,
    seconds: float = ROUND_SECONDS,
    timer: Timer = seconds_of,
) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            own += times_of_turn(call, seconds, timer)
    return [statistics.median(own) * 1e3 for own in times]
