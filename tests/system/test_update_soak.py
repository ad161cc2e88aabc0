"""Updates, pushes, rollbacks and faults in a seeded order, under load and with nobody to help."""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from http.client import HTTPException

import pytest

from tests.support.daemon import (
    Daemon,
    RequestError,
    decode_inference,
    encode_inference,
    write_atomically,
)
from tests.support.service import ONES, has_reply, send, traffic
from tests.support.updates import (
    AS_A_SERVICE,
    Disk,
    Installation,
    Versions,
    push,
    roll_back,
    unpush,
)

FORM = {"width": 4096}
CONFIGURED, NAMES = ["onnx", "bundle"], ["onnx", "bundle", "pushed"]


def digests_of(files, folder, cache):
    """From a daemon of their own, on which nothing happens."""
    folder.mkdir()
    for index, contents in enumerate(files):
        (folder / str(index)).write_bytes(contents)
    with Daemon(*(folder / str(index) for index in range(len(files))), cache=cache) as daemon:
        return [model["digest"] for model in daemon.models.values()]


class Soak:
    def __init__(self, folder, disk, seed, marks):
        self.chance, self.disk = random.Random(seed), disk
        versions = Versions(folder)
        self.good = {
            "onnx": [versions.onnx(mark, **FORM) for mark in marks],
            "bundle": [versions.bundle(mark, **FORM) for mark in marks],
        }
        self.misfits = {
            "onnx": versions.onnx(99, length=5),
            "bundle": versions.bundle(99, length=5),
        }
        files = [*self.good["onnx"], *self.good["bundle"]]
        self.digest_of = dict(
            zip(files, digests_of(files, folder / "all", versions.cache), strict=True)
        )
        self.mark_of = dict(zip(self.digest_of.values(), [*marks, *marks], strict=True))

        self.board = Installation(folder / "board", disk.path / "cache", disk.path / "state")
        self.paths = {name: folder / "board" / name for name in CONFIGURED}
        self.offered = defaultdict(set)  # the digests of good versions, by model
        for name in CONFIGURED:
            self.write_good(name)
        self.configure()
        self.lives, self.answers, self.tally = Counter(), Counter(), Counter()
        self.stated = {}  # a digest for each life, name and version

    def configure(self):
        models = {name: {"path": self.paths[name], "keep_interface": True} for name in CONFIGURED}
        models["bundle"]["idle_unload"] = "5ms"
        self.board.configure({"models": models})

    def start(self):
        self.running, self.is_dying = ExitStack(), False
        self.lives.update(NAMES)
        daemon = self.board.start(wrapper=self.disk.wrapper, env=AS_A_SERVICE)
        self.daemon = self.running.enter_context(daemon)
        self.running.callback(lambda: self.answers.update(answers))
        answers = self.running.enter_context(traffic(daemon, 2, self.ask, pause=0.002))

    def restart(self):
        self.is_dying = True
        self.daemon.kill()
        self.running.close()
        self.start()

    def note_status(self, client):
        lives = self.lives.copy()
        models = client.get("/status")["models"]
        for name, model in models.items():
            key = lives[name], name, model["version"]
            assert self.stated.setdefault(key, model["digest"]) == model["digest"]
        return models

    def infer(self, client, name):
        response, body = client.request("POST", f"/v2/models/{name}/infer", *encode_inference(ONES))
        head = json.loads(body[: int(response.headers["Inference-Header-Content-Length"])])
        (mark,) = {int(x) for values in decode_inference(response, body).values() for x in values}
        key = self.lives[name], name, head["model_version"]
        if key not in self.stated:
            self.note_status(client)
        return key, mark

    def ask(self, client):
        name = random.choice(CONFIGURED)
        try:
            return self.infer(client, name)
        except (OSError, HTTPException):
            assert self.is_dying
            client.connection.close()
            return None

    def serving(self):
        return {name: model["digest"] for name, model in self.note_status(self.daemon).items()}

    def is_all_kept(self):
        return not any(model["store_error"] for model in self.daemon.models.values())

    def await_rest(self):
        def is_at_rest(model):
            return not model["loading"] and "killed" not in (model["error"] or "")

        self.daemon.wait_for(lambda: all(map(is_at_rest, self.daemon.models.values())), seconds=300)

    def assert_all_serve(self):
        self.await_rest()
        serving = self.serving()
        assert set(CONFIGURED) <= set(serving)
        for name, digest in serving.items():
            assert digest in self.offered[name], self.daemon.log
            self.answers[self.infer(self.daemon, name)] += 1

    def offer(self, name, kind):
        contents = self.chance.choice(self.good[kind])
        self.offered[name].add(self.digest_of[contents])
        return contents

    def save(self, name, contents):
        if self.chance.random() < 0.5:
            write_atomically(self.paths[name], contents)
        else:
            self.paths[name].write_bytes(contents)

    def write_good(self, name):
        self.save(name, contents := self.offer(name, name))
        return self.digest_of[contents]

    def choose_bad(self, kind):
        good = self.chance.choice(self.good[kind])
        return self.chance.choice(
            [good[: len(good) // 2], good[:-9], bytes(len(good)), self.misfits[kind]]
        )

    def good_update(self):
        name = self.chance.choice(CONFIGURED)
        source = self.daemon.models[name]["source"]
        digest = self.write_good(name)
        if source == "config":
            self.daemon.wait_for(lambda: self.serving()[name] == digest, seconds=300)
        model = self.daemon.reload()["models"][name]
        assert model["error"] is None and (model["digest"] == digest or model["source"] != "config")

    def bad_update(self):
        name, before = self.chance.choice(CONFIGURED), self.serving()
        if self.chance.random() < 0.2:
            self.paths[name].unlink(missing_ok=True)
        else:
            self.save(name, self.choose_bad(name))
        self.daemon.reload()
        assert self.serving() == before

    def good_push(self):
        name, before = self.chance.choice(NAMES), self.serving()
        bundle = self.offer(name, "bundle")
        try:
            assert push(self.daemon, bundle, name)["digest"] == self.digest_of[bundle]
        except RequestError as error:
            assert "No space left" in error.message and self.serving() == before

    def bad_push(self):
        before = self.serving()
        with pytest.raises(RequestError):
            push(self.daemon, self.choose_bad("bundle"), self.chance.choice(CONFIGURED))
        assert self.serving() == before

    def remove_push(self):
        name = self.chance.choice(NAMES)
        try:
            unpush(self.daemon, name)
        except RequestError as error:
            assert error.status == 404 or "No space left" in error.message
        if name not in self.daemon.models:  # pushed again, it counts its versions from 1
            self.lives[name] += 1

    def rollback(self):
        name = self.chance.choice(sorted(before := self.serving()))
        try:
            assert roll_back(self.daemon, name)["source"] == "rollback"
            # A pushed bundle may be the very one that is configured.
            assert self.serving()[name] != before[name] or name == "bundle"
        except RequestError as error:
            assert "no earlier version" in error.message and self.serving() == before

    def power_cut(self):
        before, was_kept = self.serving(), self.is_all_kept()
        self.restart()
        assert self.serving() == before or not was_kept, self.daemon.log

    def power_cut_during_a_change(self):
        name, body = self.chance.choice(CONFIGURED), b""
        route = self.chance.choice(["reload", "push", "rollback"])
        if route == "reload":
            self.write_good(name)
        else:
            body = self.offer(name, "bundle") if route == "push" else b""
            route = f"v2/repository/models/{name}/{route}"
        head = f"POST /{route} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        with send(self.daemon, head.encode() + body):
            time.sleep(self.chance.choice([0.001, 0.004, 0.03]) * self.chance.random())
            self.restart()

    def power_cut_with_a_broken_config(self):
        self.board.config_path.write_text("models: [")
        self.power_cut()
        assert self.daemon.get("/status")["config_source"] == "last_good"
        self.configure()
        self.daemon.reload()

    def killed_compiler(self):
        shutil.rmtree(self.disk.outside / "cache", ignore_errors=True)
        digest = self.write_good("onnx")
        with send(self.daemon, b"POST /reload HTTP/1.1\r\n\r\n") as reply:
            pause = self.chance.uniform(0, 0.03)
            self.daemon.wait_for(lambda: has_reply(reply) or self.daemon.children)
            time.sleep(pause)
            for child in self.daemon.children:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            reply.recv(1)
        self.tally["kills that failed a load"] += bool(self.daemon.models["onnx"]["error"])
        self.await_rest()
        model = self.daemon.models["onnx"]
        assert model["error"] is None and (model["digest"] == digest or model["source"] != "config")

    def full_disk(self):
        self.disk.fill()

    def space_again(self):
        self.disk.make_space()

    def run(self, count):
        weights = {
            self.good_update: 5,
            self.bad_update: 4,
            self.good_push: 2,
            self.bad_push: 1,
            self.remove_push: 3,
            self.rollback: 3,
            self.power_cut: 2,
            self.power_cut_during_a_change: 2,
            self.power_cut_with_a_broken_config: 1,
            self.killed_compiler: 2,
            self.full_disk: 1,
            self.space_again: 2,
        }
        deck = [event for event, weight in weights.items() for _ in range(weight)]
        self.start()
        try:
            for turn in range(count):
                if turn % len(deck) == 0:
                    self.chance.shuffle(deck)
                event = deck[turn % len(deck)]
                print(turn, event.__name__)
                event()
                self.assert_all_serve()
                self.tally[event.__name__] += 1
                self.tally.update(f"from {m['source']}" for m in self.daemon.models.values())
                self.tally["not kept"] += not self.is_all_kept()
            self.space_again()
            self.power_cut()
        finally:
            self.running.close()


@pytest.mark.parametrize("events", [28, pytest.param(2000, marks=pytest.mark.long)])
def test_every_model_serves_what_was_accepted_and_what_the_status_says(tmp_path, events):
    seed = int(os.environ.get("TENSORD_SEED", events))
    with Disk(tmp_path / "disk", "8m") as disk:
        soak = Soak(tmp_path, disk, seed, marks=range(2, 5 if events < 100 else 10))
        soak.run(events)
        kept = list(disk.outside.glob("state/**/files/*"))
        assert len(kept) <= 3 * len(NAMES) and not list(disk.outside.glob("state/**/*.tmp"))

    answers = Counter()
    del soak.answers[None]
    for (key, mark), count in soak.answers.items():
        if key in soak.stated:
            assert soak.mark_of[soak.stated[key]] == mark, key
        else:  # the version was gone, or the daemon was, before the status could be read
            assert mark in {soak.mark_of[digest] for digest in soak.offered[key[1]]}, key
        answers[key in soak.stated] += count
    print(f"{answers[True]} answers matched the status, {answers[False]} had none; {soak.tally}")
    assert answers[True] > max(2 * events, 20 * answers[False])
