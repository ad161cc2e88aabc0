"""A daemon that is started again and again in one place, and the updates that it is given."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.daemon import Daemon, run, write_atomically
from tests.support.service import save_marked

AS_A_SERVICE = {"NOTIFY_SOCKET": "@nobody-listens"}


class Installation:
    """A config, a model `m`, and folders for the cache and the state, which outlast each daemon."""

    def __init__(self, folder, cache, state=None, **entry):
        folder.mkdir(exist_ok=True)
        self.config_path, self.model = folder / "tensord.yaml", folder / "m.onnx"
        self.cache, self.state = cache, state or folder / "state"
        self.configure(**entry)

    def configure(self, config=(), **entry):
        whole = {"listen": {"allow_push": True}, "models": {"m": {"path": self.model, **entry}}}
        write_atomically(self.config_path, json.dumps(whole | dict(config), default=str))

    def start(self, *args, env=(), **options):
        options |= {"cache": self.cache, "state": self.state, "env": os.environ | dict(env)}
        return Daemon("--config", self.config_path, *args, **options)

    def kept_files(self):
        return sorted(self.state.glob("**/files/*"))


class Versions:
    """The bytes of marked models and of their bundles, each made once."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"

    def onnx(self, mark, **form):
        return save_marked(self.folder / "m.onnx", mark, **form).read_bytes()

    def bundle(self, mark, *options, **form):
        path = self.folder / f"{mark}{options}{form}.bundle"
        if not path.exists():
            model = save_marked(self.folder / "m.onnx", mark, **form)
            run("tensorc", model, "-o", path, "--cache-dir", self.cache, *options)
        return path.read_bytes()


def push(client, bundle, name="m"):
    return client.post(f"/v2/repository/models/{name}/push", bundle)


def unpush(client, name="m"):
    client.request("DELETE", f"/v2/repository/models/{name}/push")


def roll_back(client, name="m"):
    return client.post(f"/v2/repository/models/{name}/rollback")


class Disk:
    """A small file system, in a mount namespace that lasts as long as the block. Programs reach it
    at `path` under `wrapper`, and the test at `outside`."""

    def __init__(self, path, size):
        prefix = ["unshare", "--map-root-user", "--mount"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode:
            pytest.skip("mount namespaces are not available")
        path.mkdir()
        script = f'mount -t tmpfs -o size={size} disk "$0"; echo; read _'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = subprocess.Popen([*prefix, "sh", "-ec", script, path], **pipes)
        assert self.holder.stdout.readline()
        self.path, self.outside = path, Path(f"/proc/{self.holder.pid}/root{path}")
        self.wrapper = [
            "nsenter",
            f"--target={self.holder.pid}",
            "-U",
            "-m",
            "--preserve-credentials",
        ]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.holder.communicate(b"\n")

    def fill(self):
        with (self.outside / "ballast").open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(1 << 20))

    def make_space(self):
        (self.outside / "ballast").unlink(missing_ok=True)

    def remount(self, mode):
        subprocess.run(
            [*self.wrapper, "mount", "-o", f"remount,bind,{mode}", self.path], check=True
        )
