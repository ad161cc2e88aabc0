"""What the tests of the clients share: models to serve, a scripted server, and builds."""

import contextlib
import json
import re
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support.daemon import BIN, ROOT, Daemon
from tests.support.models import DIGITS, save_model

BUILD = BIN.parent
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine: né"]

GRAPHS = {
    "twice": "(float[N, 4] x) => (float[N, 4] y) { y = Add(x, x) }",
    # With an odd N, the second output is not aligned in the reply.
    "mixed": """(int8[N] small, double[N] wide) => (int8[N] same, double[N] doubled) {
        same = Identity(small)
        doubled = Add(wide, wide)
    }""",
    "total": """(float[1] x, float[1] before) => (float[1] y, float[1] after) {
        y = Add(x, before)
        after = Add(before, x)
    }""",
}


def write_config(folder, *names, **listen):
    """For "digits" and the models of GRAPHS. "total" adds up the inputs of a sequence."""
    (folder / "labels.txt").write_text("\n".join(LABELS))
    models = {name: {"path": str(DIGITS), "labels": "labels.txt"} for name in names}
    for name in GRAPHS.keys() & names:
        models[name]["path"] = str(save_model(folder / f"{name}.onnx", f"{name} {GRAPHS[name]}"))
    if "total" in models:
        models["total"]["state"] = {"before": "after"}
    config = folder / "tensord.yaml"
    config.write_text(json.dumps({"listen": {"shared_memory": True, **listen}, "models": models}))
    return config


def serve(folder, *names, **listen):
    return Daemon("--config", write_config(folder, *names, **listen), cache=folder / "cache")


def regions_of(daemon):
    return daemon.get("/v2/systemsharedmemory/status")


@contextlib.contextmanager
def scripted_server(*replies):
    """Gives a socket, and a list of the requests that came. Each connection gets the next reply
    and is closed; for None, it gets silence."""
    requests = []

    def answer(listener):
        with contextlib.suppress(OSError):  # the listener is shut down in the end
            for reply in replies:
                with listener.accept()[0] as connection:
                    requests.append(connection.recv(1 << 16))
                    connection.recv(1) if reply is None else connection.sendall(reply)

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        path = Path(folder) / "sock"
        listener.bind(str(path))
        listener.listen()
        thread = threading.Thread(target=answer, args=[listener])
        thread.start()
        try:
            yield path, requests
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def sanitizer_flags():
    """A program that loads a sanitized library must be sanitized too."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    return [f"-fsanitize={x}" for x in re.findall(r"^TENSORD_SANITIZE:\w+=(.+)$", cache, re.M)]


def compile_c_client(source, folder):
    """Links against the library in the build folder."""
    program, libraries = folder / source.stem, BUILD / "lib"
    command = ["cc", "-O2", *sanitizer_flags(), source, "-o", program]
    command += [f"-I{ROOT}/clients/c/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*command, "-ltensord-client"], check=True)
    return program


def install(component, prefix):
    command = ["cmake", "--install", BUILD, "--component", component, "--prefix", prefix]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
