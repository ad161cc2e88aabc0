"""Starts the real programs and talks to them."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TENSORD_BUILD", ROOT / "build")).resolve() / "bin"
IS_SANITIZED = "sanitized" in BIN.parent.name

DATATYPES = {
    "BOOL": "bool",
    **{f"{sign.upper()}INT{n}": f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)},
    **{f"FP{n}": f"float{n}" for n in (16, 32, 64)},
}
DATATYPE_OF = {numpy_name: name for name, numpy_name in DATATYPES.items()}


def run(program, *args, check=True, **options):
    result = subprocess.run(
        [BIN / program, *map(str, args)], capture_output=True, text=True, timeout=600, **options
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def relative_error(got, want):
    assert got.shape == want.shape
    want = want.astype(np.float64)
    return np.linalg.norm(got - want) / max(np.linalg.norm(want), 1e-30)


class RequestError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


@contextmanager
def refusal(status, cause):
    """The block must end with a request that is refused like this."""
    try:
        yield
    except RequestError as error:
        assert error.status == status and cause in error.message, error
    else:
        raise AssertionError(f"not refused: {cause}")


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost", timeout=600)
        self.path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        self.sock.connect(self.path)


def encode_inference(inputs, **parameters):
    """The parts of a binary request's body, and its headers."""
    arrays = {name: np.asarray(value, order="C") for name, value in inputs.items()}
    described = [
        {
            "name": name,
            "datatype": DATATYPE_OF[array.dtype.name],
            "shape": array.shape,
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in arrays.items()
    ]
    parameters = {"binary_data_output": True, **parameters}
    head = json.dumps({"inputs": described, "parameters": parameters}).encode()
    parts = [head, *(array.reshape(-1).view(np.uint8).data for array in arrays.values())]
    lengths = {"Inference-Header-Content-Length": len(head), "Content-Length": sum(map(len, parts))}
    return parts, lengths


def decode_inference(response, body):
    offset = int(response.headers["Inference-Header-Content-Length"])
    outputs = {}
    for output in json.loads(body[:offset])["outputs"]:
        end = offset + output["parameters"]["binary_data_size"]
        data = np.frombuffer(body[offset:end], DATATYPES[output["datatype"]])
        outputs[output["name"]] = data.reshape(output["shape"])
        offset = end
    return outputs


def write_atomically(path, contents):
    fresh = path.with_name(path.name + ".new")
    fresh.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    fresh.replace(path)


class Client:
    """One connection, for one thread."""

    def __init__(self, connection):
        self.connection = connection

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def request(self, method, path, body=None, headers=None):
        self.connection.request(method, path, body, headers or {})
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RequestError(response.status, json.loads(body).get("error"))
        return response, body

    def get(self, path):
        return json.loads(self.request("GET", path)[1])

    def post(self, path, body=""):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        return json.loads(self.request("POST", path, text)[1] or "null")

    def infer(self, model, inputs, **parameters):
        """Binary tensors both ways. The outputs are in the model's order."""
        route = f"/v2/models/{model}/infer"
        parts, headers = encode_inference(inputs, **parameters)
        return decode_inference(*self.request("POST", route, parts, headers))


class Daemon(Client):
    """A tensord on a socket and a port of its own, which must stop cleanly after the block.

    `config` is a dictionary, which may hold paths. `programs` is the folder that has tensord,
    and `wrapper` a command that it is passed to. `state` takes the place of ~/.local/state, and
    unless it is given, lies in the cache folder. `address` is a path for the socket.
    """

    def __init__(
        self,
        *args,
        config=None,
        cache=None,
        state=None,
        address=None,
        wait=True,
        programs=BIN,
        wrapper=(),
        **popen,
    ):
        self.folder = tempfile.TemporaryDirectory(prefix="tensord-")
        self.config_path = Path(self.folder.name) / "config.yaml"
        self.expected_code = 0
        if config is not None:
            self.write_config(config)
            args = ("--config", self.config_path, *args)
        self.socket = address or Path(self.folder.name) / "sock"
        self.log_path = Path(self.folder.name) / "log"
        cache = Path(cache or Path(self.folder.name) / "cache")
        options = ["--socket", self.socket, "--http", "127.0.0.1:0", "--cache-dir", cache]
        popen["env"] = {
            **popen.get("env", os.environ),
            "XDG_STATE_HOME": str(state or cache / "state"),
        }
        started = time.perf_counter()
        with self.log_path.open("w") as log:
            command = [*wrapper, programs / "tensord", *map(str, [*options, *args])]
            self.process = subprocess.Popen(command, stderr=log, **popen)
        super().__init__(UnixConnection(self.socket))
        try:
            listening = self.wait_for(lambda: re.search(r"listening on http://(\S+)", self.log))
            self.address = listening[1]
            if wait:
                self.wait_for(lambda: not any(m["loading"] for m in self.models.values()))
            self.startup_seconds = time.perf_counter() - started
            if wait:  # for the programs that follow in the background
                self.wait_for(
                    lambda: (
                        not any(m.get("shapes", {}).get("pending") for m in self.models.values())
                    )
                )
        except BaseException:
            self.process.kill()
            raise

    def __exit__(self, *exception):
        code = self.stop()
        log = self.log
        self.folder.cleanup()
        assert code == self.expected_code, log

    def write_config(self, config):
        write_atomically(self.config_path, json.dumps(config, default=str, ensure_ascii=False))

    def reload(self, config=None):
        """Returns the status once everything has loaded."""
        if config is not None:
            self.write_config(config)
        return self.post("/reload")

    def client(self):
        return Client(UnixConnection(self.socket))

    def tcp_client(self):
        return Client(http.client.HTTPConnection(self.address, timeout=600))

    def kill(self):
        self.expected_code = -signal.SIGKILL
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.connection.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(timeout=60)
        finally:
            self.process.kill()

    def wait_for(self, condition, seconds=600):
        start = time.monotonic()
        while not (result := condition()):
            waited = time.monotonic() - start
            assert self.process.poll() is None and waited < seconds, self.log
            time.sleep(min(0.002 + waited / 50, 0.1))
        return result

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def models(self):
        return self.get("/status")["models"]

    @property
    def children(self):
        ids = []
        for listing in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError):
                ids += map(int, listing.read_text().split())
        return ids

    def metric(self, name):
        text = self.request("GET", "/metrics")[1].decode()
        return float(re.search(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[1])

    def memory_bytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024
