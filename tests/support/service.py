"""Models, a compiler and clients that put the daemon into awkward situations."""

import json
import select
import shlex
import shutil
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path

import numpy as np

from tests.support.daemon import BIN, Daemon, encode_inference, relative_error, write_atomically
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.tvm import FusedGraph, params_bytes

ONES = {"x": np.ones(4, np.float32)}
# As a length: the rank is not stated, so there is no general program, and each shape is compiled.
ANY_RANK = ""


def save_marked(path, mark, length=4, width=1):
    """Both outputs, from weights of their own, show which file answered. `width` adds bulk."""
    text = f"""marked (float[{length}] x) => (float[{length}] product, float[{length}] sum) {{
        spread = Unsqueeze(x, one)
        scaled = Mul(spread, factors)
        product = ReduceMax<axes = [1], keepdims = 0>(scaled)
        shifted = Add(spread, terms)
        sum = ReduceMax<axes = [1], keepdims = 0>(shifted)
    }}"""
    factors, terms = (np.linspace(end, 0, max(width, 2), dtype="f") for end in (mark, mark - 1))
    return save_model(path, text, one=np.array([1]), factors=factors, terms=terms)


def mark_of(client, model="m", length=4):
    outputs = client.infer(model, {"x": np.ones(length, np.float32)})
    (mark,) = {*outputs["product"], *outputs["sum"]}
    return int(mark)


def assert_answers_right(daemon, small_network, reference=None):
    inputs = {"x": random_tensor(1, 8, 12, 12)}
    want = onnxruntime_outputs(reference or small_network, inputs)["y"]
    assert relative_error(daemon.infer(small_network.stem, inputs)["y"], want) < 1e-5


SCRIPTED_KERNEL = """
#include <stdlib.h>
#include <unistd.h>

static int dive(volatile char *above) {
  volatile char frame[256] = {*above};
  return dive(frame) + frame[1];
}

int act(float ***tensors) {
  int order = (int)***tensors;
  if (order == -1) *(volatile int *)8 = 0;
  if (order == -2) abort();
  if (order == -3) dive(&(char){0});
  while (order == -4) pause();
  usleep(order * 1000);
  return 0;
}
"""
SEGFAULT, ABORT, OVERFLOW, HANG = -1, -2, -3, -4


def save_scripted(folder):
    """The config of a TVM deployment that does as its input orders."""
    graph = FusedGraph()
    config = {"path": folder / "act.json", "params": folder / "act.params"}
    config["path"].write_bytes(graph.text(graph.add("act", (1,), inputs=[graph.add("x", (1,))])))
    config["params"].write_bytes(params_bytes({}))
    command = ["cc", "-w", "-shared", "-fPIC", "-o", folder / "act.so", "-x", "c", "-"]
    subprocess.run(command, input=SCRIPTED_KERNEL.encode(), check=True)
    return config | {"library": folder / "act.so"}


def order(milliseconds_or_mishap):
    return {"x": np.float32([milliseconds_or_mishap])}


class MeddledCompiler:
    """A folder of programs whose tensorc can be made to hang, crash or die on certain arguments."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        shutil.copy(BIN / "tensord", folder)
        script = folder / "tensorc"
        script.write_text(f"""#!/bin/sh
            here={shlex.quote(str(folder))}
            echo "$*" >> "$here/calls"
            matches() {{ [ -e "$here/$1" ] && echo "$2" | grep -qsf "$here/$1"; }}
            matches crash "$*" && kill -SEGV $$
            matches kill "$*" && kill -KILL $$
            while matches hang "$*"; do sleep 0.02; done
            exec {shlex.quote(str(BIN / "tensorc"))} "$@"
        """)
        script.chmod(0o755)
        (folder / "calls").touch()

    def calls(self, pattern):
        return (self.folder / "calls").read_text().count(pattern)

    @contextmanager
    def misbehaving(self, how, pattern):
        (self.folder / how).write_text(pattern)
        try:
            yield
        finally:
            (self.folder / how).unlink()


def raw_inference(model, inputs, **parameters):
    parts, headers = encode_inference(inputs, **parameters)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /v2/models/{model}/infer HTTP/1.1\r\n{lines}\r\n".encode() + b"".join(parts)


def send(daemon, data):
    """Returns the connection without waiting for the reply."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(daemon.socket))
    connection.settimeout(600)
    connection.sendall(data)
    return connection


def receive(connection):
    """The status of the next reply, and its error if it has one."""
    with HTTPResponse(connection) as response:
        response.begin()
        body = response.read()
    return response.status, None if response.status == 200 else json.loads(body)["error"]


@contextmanager
def traffic(daemon, clients, ask, pause=0.0):
    """Each client calls `ask` over and over during the block. Yields a count of the answers."""
    answers, done, lock = Counter(), threading.Event(), threading.Lock()

    def keep_asking():
        with daemon.client() as client:
            while not done.wait(pause):
                answer = ask(client)
                with lock:
                    answers[answer] += 1

    with ThreadPoolExecutor(clients) as pool:
        threads = [pool.submit(keep_asking) for _ in range(clients)]
        try:
            yield answers
        finally:
            done.set()
        for thread in threads:
            thread.result()


def open_descriptors(daemon):
    return len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))


def cpu_seconds(daemon):
    """Of all its threads, to the nanosecond."""
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def swap_under_traffic(folder, swaps, programs=BIN):
    """Returns memory and descriptors after a fifth of the swaps, and after all of them."""
    marks = range(2, 6)
    files = [save_marked(folder / "m.onnx", mark, width=1 << 16).read_bytes() for mark in marks]
    usage = []
    with Daemon(folder / "m.onnx", programs=programs) as daemon:
        with traffic(daemon, 8, mark_of, pause=0.002) as answers:
            for swap in range(swaps):
                write_atomically(folder / "m.onnx", files[swap % len(marks)])
                daemon.reload()
                assert mark_of(daemon) == marks[swap % len(marks)]
                usage.append((daemon.memory_bytes(), open_descriptors(daemon)))
        assert daemon.models["m"]["version"] == str(swaps + 1)
    assert set(answers) <= set(marks) and len(answers) > 1
    # The least of a few, since the last version may be on its way out.
    return np.min(usage[swaps // 5 : swaps // 5 + 8], axis=0), np.min(usage[-8:], axis=0)


def save_heavy(path, products=400, side=1024):
    """Seconds of work in kernels that can give way. Its input is that of `save_marked`."""
    chain = "\n".join(f"a{i + 1} = MatMul(a{i}, a{i})" for i in range(products))
    text = f"""heavy (float[4] x) => (float[1, 1] y) {{
        mean = ReduceMean(x)
        share = Div(mean, side)
        a0 = Expand(share, shape)
        {chain}
        y = ReduceMax(a{products})
    }}"""
    return save_model(path, text, side=np.float32(side), shape=np.array([side, side]))


def save_weighty(path, mark, megabytes, rows=1):
    """It has that much in weights of its own, and `weighty_mark` tells it from others."""
    x, y = ("", "") if rows == ANY_RANK else (f"{rows}, 512", f"{rows}, 1")
    text = f"""weighty (float[{x}] x) => (float[{y}] y) {{
        products = MatMul(x, w)
        y = ReduceMax<axes = [1]>(products)
    }}"""
    weights = np.random.default_rng(mark).random((512, 512 * megabytes), np.float32)
    weights[0, 0] = mark
    return save_model(path, text, w=weights)


def weighty_mark(client, model, rows=1, **parameters):
    x = np.zeros((rows, 512), np.float32)
    x[:, 0] = 1
    (mark,) = set(client.infer(model, {"x": x}, **parameters)["y"].flat)
    return int(mark)


def save_wide(path, rows):
    """Repeats the input of `save_marked` so many times."""
    text = f"wide (float[4] x) => (float[{rows}, 4] y) {{ y = Expand(x, shape) }}"
    return save_model(path, text, shape=np.array([rows, 4]))


def raw_json_inference(model, values=(1, 1, 1, 1), **fields):
    x = {"name": "x", "datatype": "FP32", "shape": [len(values)], "data": list(values)}
    body = json.dumps({"inputs": [x], **fields})
    head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def has_reply(connection):
    return bool(select.select([connection], [], [], 0)[0])
