"""Follows the READMEs of examples/chat and examples/transcribe, with the published models."""

import os
import re
import shutil
import subprocess
import venv
import wave

import numpy as np
import pytest

from tests.support.daemon import ROOT, Daemon
from tests.support.speech import speak

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("python"), with_pip=True)
    return {**os.environ, "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


def set_up(name, root, environment):
    """Runs all that the README says before it starts the daemon, in a copy of the example."""
    for part in ("clients/python", f"examples/{name}"):
        shutil.copytree(ROOT / part, root / part, ignore=shutil.ignore_patterns("model"))
    folder = root / "examples" / name
    commands = "".join(
        re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    )
    preparation, _ = commands.split("tensord --config tensord.yaml &")
    subprocess.run(["bash", "-ec", preparation], cwd=folder, env=environment, check=True)
    return folder


def start(folder, environment, daemon, *args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = environment | {"TENSORD_SOCKET": str(daemon.socket)}
    return subprocess.Popen(["python", *args], cwd=folder, env=environment, text=True, **pipes)


def test_a_chat_remembers_even_if_the_daemon_restarts(tmp_path, environment):
    folder = set_up("chat", tmp_path, environment)
    options = {"cache": tmp_path / "cache", "address": tmp_path / "sock"}
    with Daemon("--config", folder / "tensord.yaml", **options) as daemon:
        chat = start(folder, environment, daemon, "chat.py", "--temperature=0", "--max-tokens=24")
        print("What is the capital of France?", file=chat.stdin, flush=True)
        assert "Paris" in chat.stdout.readline()
    with Daemon("--config", folder / "tensord.yaml", **options) as daemon:
        reply, errors = chat.communicate("Which river flows through that city?\n")
        assert "Seine" in reply and not errors and chat.returncode == 0
        assert daemon.models["chat"]["sequences"] == 0
        chat = start(folder, environment, daemon, "chat.py", "--temperature=0", "--max-tokens=24")
        chat.stdin.buffer.write(b"It is warm in the caf\xe9. " * 40)  # long, and not UTF-8
        reply, errors = chat.communicate("What is the capital of France?\n")
        assert "Paris" in reply and not errors


def save_wave(path, samples, rate, width):
    """`samples` is [frames, channels]."""
    words = (samples * 0.9 * 2**31).astype("<i4").reshape(-1, 1).view(np.uint8)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(words[:, 4 - width :].tobytes())
    return path


def test_recordings_are_transcribed(tmp_path, environment):
    folder = set_up("transcribe", tmp_path, environment)
    sentence, path = "The quick brown fox jumps over the lazy dog.", tmp_path / "sound.wav"

    def transcribe():
        program = start(folder, environment, daemon, "transcribe.py", path)
        return "".join(program.communicate()).lower()

    with Daemon("--config", folder / "tensord.yaml") as daemon:
        for rate, gains, width in [(16000, [1], 2), (44100, [1, 1], 2), (48000, [0, 1], 3)]:
            save_wave(path, np.outer(speak(sentence, rate), gains), rate, width)
            assert "the lazy dog" in transcribe(), rate
        piped = start(folder, environment, daemon, "transcribe.py", "/dev/stdin")
        piped.stdin.buffer.write(path.read_bytes())
        assert "the lazy dog" in piped.communicate()[0].lower()
        speech = speak(sentence)
        save_wave(path, np.r_[speech, np.zeros(25 * 16000), speech][:, np.newaxis], 16000, 2)
        assert transcribe().count("the lazy dog") == 2
        for frames in (0, 32000):
            save_wave(path, np.zeros((frames, 1)), 16000, 2)
            assert transcribe() == ""
        path.write_text("no sound")
        assert "sound.wav: format not recognised" in transcribe()
        assert daemon.models["decoder"]["sequences"] == 0
