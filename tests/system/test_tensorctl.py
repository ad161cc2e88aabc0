"""tensorctl's commands, against the real daemon."""

import json
import os

import numpy as np
import pytest

from tests.support.clients import regions_of, scripted_server, serve
from tests.support.daemon import Daemon, run
from tests.support.models import DIGIT_SAMPLE, DIGITS, save_small_network

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "token").write_text(f"{TOKEN}\n")
    np.save(folder / "x.npy", np.float32([[1, 4, 2, 3], [9, 0, 0, 8]]))
    np.save(folder / "small.npy", np.int8([1, 2, -3]))
    np.save(folder / "wide.npy", np.float64([0.1, np.inf, 3]))
    np.save(folder / "one.npy", np.float32([7]))
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    models = ["digits", "twice", "mixed", "total"]
    with serve(folder, *models, token_file="token", allow_push=True) as daemon:
        yield daemon


@pytest.fixture
def ctl(daemon, folder):
    return lambda *args, **options: control(daemon, *args, cwd=folder, **options)


def control(daemon, *args, **options):
    return run("tensorctl", "--socket", daemon.socket, *args, **options)


def as_json(result):
    return json.loads(result.stdout)


def test_infer_prints_and_saves_outputs(ctl, tmp_path):
    printed = ctl("infer", "mixed", "wide=wide.npy", "small.npy", "-o", tmp_path).stdout
    assert printed == "same: int8[3]\n  1  2  -3\ndoubled: float64[3]\n  0.2  inf  6\n"
    assert np.load(tmp_path / "doubled.npy").tolist() == [0.2, np.inf, 6]
    outputs = as_json(ctl("infer", "mixed", "small.npy", "wide.npy", "--json"))["outputs"]
    assert [output["data"] for output in outputs] == [[1, 2, -3], [0.2, None, 6]]


def test_top_has_labels_and_a_row_for_each_item(ctl, tmp_path):
    printed = ctl("infer", "twice", "x.npy", "--top", 2, "-o", tmp_path).stdout
    assert printed == "y[0]:\n  1: 8  one\n  3: 6  three\ny[1]:\n  0: 18  zero\n  3: 16  three\n"
    assert np.load(tmp_path / "y.npy").shape == (2, 4)
    [output] = as_json(ctl("infer", "digits", DIGIT_SAMPLE, "--top", 99, "--json"))["outputs"]
    [classes] = output["top"]
    assert classes[0] == {"index": 3, "value": pytest.approx(1, abs=0.01), "label": "three"}
    assert len(classes) == 10 and "nine: né" in [each["label"] for each in classes]


def test_a_model_with_state_gets_a_sequence_of_one_step(ctl):
    for _ in range(2):
        assert as_json(ctl("infer", "total", "one.npy", "--json"))["outputs"][0]["data"] == [7]
    assert (
        as_json(ctl("bench", "total", "--clients", 2, "--requests", 9, "--json"))["requests"] == 9
    )


def test_the_status_of_one_model_says_which_weights_serve(ctl, daemon):
    status = daemon.models["twice"]
    assert as_json(ctl("status", "twice", "--json")) == status
    printed = ctl("status", "twice").stdout
    assert "digits" not in printed and printed.splitlines()[1].split()[:2] == ["twice", "READY"]
    assert (
        f"digest: {status['digest']}\n  loaded at: {status['loaded_at']}\n  source: config\n"
        in printed
    )


def test_describe(ctl, daemon):
    printed = ctl("describe", "twice").stdout
    assert printed == "format: onnx\ninput  x: float32[-1, 4]\noutput y: float32[-1, 4]\n"
    assert as_json(ctl("describe", "twice", "--json")) == daemon.get("/v2/models/twice")


def test_unload_and_load(ctl):
    assert as_json(ctl("unload", "mixed", "--json"))["state"] == "UNAVAILABLE"
    assert "unloaded" in ctl("describe", "mixed", check=False).stderr
    assert ctl("load", "mixed").stdout.splitlines()[1].split()[:2] == ["mixed", "READY"]


@pytest.mark.parametrize("command", ["status", "describe", "load", "unload"])
def test_an_unknown_model_is_named(ctl, command):
    result = ctl(command, "no/such?", check=False)
    assert result.returncode == 1 and '"no/such?"' in result.stderr


def test_status_and_devices(ctl):
    assert ctl("status").stdout.splitlines()[1].split()[:3] == ["digits", "READY", "1"]
    assert as_json(ctl("status", "--json"))["models"]["twice"]["state"] == "READY"
    assert ctl("devices").stdout.startswith("cpu: ")
    assert as_json(ctl("devices", "--json"))[0]["kind"] == "cpu"


@pytest.mark.parametrize("options", [[], ["--shared-memory"]])
def test_bench_counts_what_the_daemon_counts(ctl, daemon, options):
    before = daemon.models["twice"]["requests"]
    arguments = ["twice", "--shape", "x=2x4", "--clients", 3, "--requests", 200, *options]
    report = as_json(ctl("bench", *arguments, "--json"))
    assert daemon.models["twice"]["requests"] - before == 1 + report["requests"] == 201
    assert report["requests_per_second"] == pytest.approx(200 / report["seconds"])
    ms = report["latency_ms"]
    assert 0 < ms["min"] <= ms["p50"] <= ms["p90"] <= ms["p99"] <= ms["p99.9"] <= ms["max"]
    assert ms["mean"] * 200 <= report["seconds"] * 1000 * 3
    assert not regions_of(daemon)


def test_bench_runs_for_a_time_and_says_what_it_made_up(ctl):
    result = ctl("bench", "twice", "--seconds", 0.2)
    assert "using [1, 4]" in result.stderr and "requests/s" in result.stdout


def test_bench_counts_refusals_apart(tmp_path):
    net = save_small_network(tmp_path / "net.onnx", batch="8")
    with Daemon(net, config={"limits": {"max_queue": 1}}) as daemon:
        report = as_json(
            control(daemon, "bench", "net", "--clients", 8, "--requests", 400, "--json")
        )
        refused = daemon.metric('tensord_requests_total{model="net",code="503"}')
    assert report["refused"] == refused == 400 - report["requests"] > 0


def test_profile_gives_a_table_json_and_a_trace(tmp_path):
    trace = tmp_path / "trace.json"
    with Daemon(save_small_network(tmp_path / "net.onnx", batch="N")) as daemon:
        arguments = ["net", "--shape", "x=2x8x12x12", "--trace", trace, "--json"]
        profile = as_json(control(daemon, "profile", *arguments))
        table = control(daemon, "profile", "net", "--top", 1).stdout.splitlines()
        assert len(profile["kernels"]) == daemon.models["net"]["kernels"]["cpu"] > 1
    kernels = profile["kernels"]
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1)
    assert [line.split()[0] for line in table[::2]] == ["#", "total"]

    slices = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in slices] == [kernel["name"] for kernel in kernels]
    assert slices[-1]["ts"] + slices[-1]["dur"] == pytest.approx(profile["total"]["ns"] / 1000)


def test_the_remote_loop_needs_the_token(daemon, folder, tmp_path):
    def remote(*args, **options):
        return run("tensorctl", "--url", f"http://{daemon.address}", *args, **options)

    bundle, token = tmp_path / "digits.bundle", ["--token-file", folder / "token"]
    run("tensorc", DIGITS, "-o", bundle)
    refused = remote("push", "new", bundle, check=False)
    assert refused.returncode == 1 and "token" in refused.stderr and "new" not in daemon.models

    assert remote(*token, "push", "new", bundle).stdout == "new: version 1 is serving\n"
    bundle.write_bytes(bundle.read_bytes()[:-100])
    assert remote(*token, "push", "new", bundle, check=False).returncode == 1
    answer = remote(
        "infer", "new", DIGIT_SAMPLE, "--json", env={**os.environ, "TENSORD_TOKEN": TOKEN}
    )
    assert np.argmax(as_json(answer)["outputs"][0]["data"]) == 3
    remote(*token, "unpush", "new")
    assert "new" not in daemon.models


def test_reload_reports_the_outcome(tmp_path):
    with serve(tmp_path, "digits") as daemon:
        config = tmp_path / "tensord.yaml"
        settings = json.loads(config.read_text())
        settings["models"]["second"] = {"path": str(DIGITS)}
        config.write_text(json.dumps({**settings, "threads": 3}))
        printed = control(daemon, "reload").stdout
        assert printed.count("READY") == 2 and "threads needs a restart" in printed

        settings["models"]["second"]["path"] = "labels.txt"
        config.write_text(json.dumps(settings))
        failed = control(daemon, "reload", check=False)
        assert failed.returncode == 1 and "failed to load: second" in failed.stderr

        config.write_text("modles: {}")
        refused = control(daemon, "reload", check=False)
        assert refused.returncode == 1 and "modles" in refused.stderr
        assert "modles" in control(daemon, "status").stdout


@pytest.mark.parametrize(
    ("code", "words", "arguments"),
    [
        (1, "absent", "infer absent x.npy"),
        (1, "absent.npy", "infer twice absent.npy"),
        (1, "more files than", "infer twice x.npy x.npy"),
        (1, "INT8", "bench twice small.npy"),
        (1, "no such input", "bench twice --shape z=1"),
        (1, "not a shape", "profile twice --shape x=1,4"),
        (1, "already", "bench twice x.npy --shape x=1x4"),
        (1, "absent.bundle", "push new absent.bundle"),
        (2, "unknown command", "stats"),
        (2, "needs a model's name and a bundle", "push new"),
        (2, "too many", "status twice digits"),
        (2, "--top must be", "infer twice x.npy --top 0"),
        (2, "--seconds must be", "bench twice --seconds nan"),
        (2, "--trace is for profile", "bench twice --trace out.json"),
    ],
)
def test_mistakes_are_explained(ctl, code, words, arguments):
    result = ctl(*arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (code, "") and words in result.stderr


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "timed out"),
        (b"", "no reply from tensord"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n<html>", "answered 502 Bad Gateway"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>", "malformed JSON"),
    ],
)
def test_a_bad_reply_is_an_error_and_the_request_is_not_repeated(reply, words):
    with scripted_server(reply, b"HTTP/1.0 200 OK\r\n\r\n{}") as (path, requests):
        timeout = 0.3 if reply is None else 600
        result = run("tensorctl", "--socket", path, "--timeout", timeout, "reload", check=False)
    assert result.returncode == 1 and words in result.stderr and len(requests) == 1
