"""Swaps, cancellations and evictions all at once. scripts/test-threads runs this under
ThreadSanitizer."""

import os
import random
import time

from tests.support.daemon import Daemon, RequestError, write_atomically
from tests.support.service import (
    ONES,
    raw_inference,
    raw_json_inference,
    save_heavy,
    save_weighty,
    save_wide,
    send,
    traffic,
    weighty_mark,
)

SWAPS = 40 if os.environ.get("TENSORD_LONG") else 4


def test_every_answer_is_right_or_a_refusal_for_memory(tmp_path):
    versions = [save_weighty(tmp_path / "swapped", mark, 2).read_bytes() for mark in (8, 9)]
    models = {str(n): {"path": save_weighty(tmp_path / str(n), n, 4)} for n in range(2, 7)}
    models |= {
        "swapped": {"path": tmp_path / "swapped"},
        "7": {"path": save_weighty(tmp_path / "7", 7, 1, rows="N"), "batch": {"max_size": 3}},
        "heavy": {"path": save_heavy(tmp_path / "heavy", products=100, side=512)},
        "wide": {"path": save_wide(tmp_path / "wide", 30_000), "idle_unload": "10ms"},
    }
    config = {"models": models, "threads": 3, "limits": {"max_memory": "22MB"}}
    chance = random.Random(0)

    def ask(client):
        name = chance.choice(["2", "3", "4", "5", "6", "7", "7", "7", "swapped"])
        try:
            mark = weighty_mark(client, name, priority=chance.choice([99, 100, 100]))
        except RequestError as error:
            return "refused" if error.status == 503 and "memory" in error.message else error
        return "right" if str(mark) in ("89" if name == "swapped" else name) else (name, mark)

    def ask_and_leave(client):
        row = {"x": ONES["x"].repeat(128)[None]}
        requests = raw_inference("heavy", ONES), raw_json_inference("wide"), raw_inference("7", row)
        with send(daemon, chance.choice(requests)):
            time.sleep(chance.uniform(0, 0.02))

    with Daemon(config=config) as daemon:
        with traffic(daemon, 5, ask) as answers, traffic(daemon, 2, ask_and_leave):
            for swap in range(SWAPS):
                write_atomically(tmp_path / "swapped", versions[swap % 2])
                daemon.reload()
                goal = answers.total() + 100
                daemon.wait_for(lambda goal=goal: answers.total() > goal, seconds=120)
        assert "right" in answers and set(answers) <= {"right", "refused"}
        daemon.wait_for(lambda: not any(m["in_progress"] for m in daemon.models.values()))
        assert daemon.metric('tensord_model_evictions_total{model="2"}') > 0
        assert daemon.metric('tensord_requests_total{model="heavy",code="503"}') > 0
        assert int(daemon.models["swapped"]["version"]) > 1
