"""Who may talk to the daemon, and what they can make it do."""

import os
import shutil
import socket
import subprocess
import uuid

import pytest

from tests.support.daemon import BIN, Client, Daemon, UnixConnection, refusal, run
from tests.support.service import ONES, mark_of, receive, save_marked, send

PUSH = "/v2/repository/models/{}/push"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def model(tmp_path):
    return save_marked(tmp_path / "m.onnx", 2)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tcp_needs_the_token_which_follows_its_file(model, cache, tmp_path):
    token = tmp_path / "token"
    token.write_text("secret\r\n", "utf-8-sig")
    config = {"listen": {"token_file": token}, "models": {"m": {"path": model}}}
    with Daemon(config=config, cache=cache) as daemon, daemon.tcp_client() as client:
        wrong = ["", "secre", "secrets", "secretsecret", "SECRET"]
        for headers in [{}, {"Authorization": "Basic secret"}, *map(bearer, wrong)]:
            for path in ["/status", "/nowhere"]:
                with refusal(401, "Authorization: Bearer"):
                    client.request("GET", path, headers=headers)
        with refusal(401, "Authorization: Bearer"):
            client.infer("m", ONES)
        client.request("GET", "/status", headers=bearer("secret"))
        assert client.get("/v2/health/ready")["ready"] and mark_of(daemon) == 2

        token.write_text("")
        assert "one word" in daemon.wait_for(lambda: daemon.get("/status")["config_error"])
        client.request("GET", "/status", headers=bearer("secret"))
        token.write_text("another")
        daemon.wait_for(lambda: not daemon.get("/status")["config_error"])
        client.request("GET", "/status", headers=bearer("another"))
        with refusal(401, "token"):
            client.request("GET", "/status", headers=bearer("secret"))
        assert "secret" not in daemon.log


def test_an_open_address_is_refused_without_a_token(model):
    result = run("tensord", "--check", "--http", "0.0.0.0:8000", model, check=False)
    assert result.returncode == 1 and "listen.token_file" in result.stderr


def test_a_web_page_cannot_use_the_daemon(model, cache):
    with Daemon(model, cache=cache) as daemon, refusal(403, "web page"):
        daemon.request("POST", "/reload", headers={"Origin": "https://example.com"})


def test_an_abstract_socket_has_no_permissions_so_it_needs_the_token(model, cache, tmp_path):
    name = f"tensord-test-{uuid.uuid4().hex}"
    (tmp_path / "token").write_text("secret")
    config = {"listen": {"token_file": tmp_path / "token"}, "models": {"m": {"path": model}}}
    with Daemon("--socket", f"@{name}", config=config, cache=cache, wait=False) as daemon:
        assert f"listening on @{name}" in daemon.log
        with Client(UnixConnection(f"\0{name}")) as client:
            client.request("GET", "/status", headers=bearer("secret"))
            with refusal(401, "token"):
                client.get("/status")


def test_a_stale_socket_is_replaced_and_a_live_one_is_not(model, cache, tmp_path):
    path = tmp_path / "socket"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with Daemon("--socket", path, model, cache=cache, wait=False):
        for taken, cause in [(path, "another daemon"), (model, "not a socket")]:
            options = ["--socket", taken, "--http", "off", "--cache-dir", cache]
            second = run("tensord", *options, model, check=False)
            assert second.returncode == 1 and cause in second.stderr
        with Client(UnixConnection(path)) as client:
            assert client.get("/v2/health/live")["live"]


def test_a_request_cannot_name_a_file_or_supply_code(model, cache):
    with Daemon(model, cache=cache) as daemon:
        for parameter in ["config", "file:1/model.onnx"]:
            with refusal(400, "is refused"):
                daemon.post("/v2/repository/models/m/load", {"parameters": {parameter: "{}"}})
        with refusal(404, "unknown model"):
            daemon.post(f"/v2/repository/models/{str(model).replace('/', '%2F')}/load")
        with refusal(403, "listen.allow_push"):
            daemon.post(PUSH.format("m"), b"code")


def test_names_are_escaped_in_logs_and_metrics(model, cache):
    name = 'a "b"\\\ntensord: forged é'
    with Daemon(config={"models": {name: {"path": model}}}, cache=cache) as daemon:
        assert mark_of(daemon, "".join(f"%{byte:02x}" for byte in name.encode())) == 2
        assert "\ntensord: forged" not in daemon.log and "\\x0atensord: forged" in daemon.log
        assert daemon.metric('tensord_model_ready{model="a \\"b\\"\\\\\\ntensord: forged é"}') == 1
        text = daemon.request("GET", "/metrics")[1]
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


def bundle(folder, mark, cache):
    model = save_marked(folder / "pushed.onnx", mark)
    run("tensorc", model, "-o", folder / "bundle", "--cache-dir", cache)
    return (folder / "bundle").read_bytes()


def kept_bundles(cache):
    configured = (cache.parent / "m.onnx").read_bytes()
    return [path for path in cache.glob("state/**/files/*") if path.read_bytes() != configured]


def test_a_push_swaps_in_survives_a_restart_and_can_be_undone(model, tmp_path):
    cache = tmp_path / "cache"
    config = {"listen": {"allow_push": True}, "models": {"m": {"path": model}}}
    with Daemon(config=config, cache=cache) as daemon:
        assert daemon.post(PUSH.format("m"), bundle(tmp_path, 3, cache))["version"] == "2"
        for mark in [4, 5]:
            daemon.post(PUSH.format("added"), bundle(tmp_path, mark, cache))
        assert (mark_of(daemon), mark_of(daemon, "added")) == (3, 5)
        daemon.kill()
    assert len(kept_bundles(cache)) == 3  # with the one to roll back to
    with Daemon(config=config, cache=cache) as daemon:
        assert (mark_of(daemon), mark_of(daemon, "added")) == (3, 5)
        daemon.request("DELETE", PUSH.format("m"))
        assert mark_of(daemon) == 2
        assert list(daemon.reload({"models": config["models"]})["models"]) == ["m"]


def test_a_push_that_fails_or_is_cut_short_changes_nothing(model, tmp_path):
    cache = tmp_path / "cache"
    config = {"listen": {"allow_push": True}, "models": {"m": {"path": model}}}
    whole = bundle(tmp_path, 3, cache)
    with Daemon(config=config, cache=cache) as daemon:
        for name in ["m", "added"]:
            with refusal(400, "truncated"):
                daemon.post(PUSH.format(name), whole[:-9])
        with refusal(400, "only a bundle"):
            daemon.post(PUSH.format("m"), model.read_bytes())
        with refusal(400, "cannot be named"):
            daemon.post(PUSH.format("..%2Fescape"), whole)
        with daemon.tcp_client() as client, refusal(403, "listen.token_file"):
            client.post(PUSH.format("m"), whole)
        head = f"POST {PUSH.format('m')} HTTP/1.1\r\nContent-Length: {len(whole)}\r\n\r\n".encode()
        send(daemon, head + whole[:-9]).close()
        assert receive(send(daemon, b"POST /reload HTTP/1.1\r\n\r\n")) == (200, None)
        (status,) = daemon.models.values()
        assert (mark_of(daemon), status["version"], status["error"]) == (2, "1", None)
    assert not kept_bundles(cache)


def test_the_journal_gets_priorities_in_place_of_the_programs_name(tmp_path):
    def complaint(stream):
        with (tmp_path / "log").open("w") as log:
            info = os.fstat(log.fileno())
            env = os.environ | {"JOURNAL_STREAM": stream.format(info.st_dev, info.st_ino)}
            subprocess.run([BIN / "tensord", "--check", tmp_path / "absent"], stderr=log, env=env)
        return (tmp_path / "log").read_text()

    assert complaint("{}:{}").startswith('<3>model "absent"')
    assert complaint("1:1").startswith('tensord: error: model "absent"')
