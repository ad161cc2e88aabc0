"""Which requests count as a browser's, and which of those a daemon without a token takes."""

import socket

import pytest

from tests.support.daemon import Daemon, refusal

# A GET by a script, over plain HTTP to a name that is not local.
CHROMIUM = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)",
    "Accept-Encoding": "gzip, deflate",
    "Accept-Language": "en-US,en;q=0.9",
}
QT = CHROMIUM | {"User-Agent": "Mozilla/5.0", "Connection": "Keep-Alive"}
FORWARDED = {"X-Forwarded-Host": "localhost", "X-Forwarded-For": "::1", "Forwarded": "for=unknown"}
BROWSERS = {
    "as it comes": CHROMIUM,
    "with no language": {"User-Agent": "Mozilla/5.0"},
    "over TLS": {"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Mode": "cors"},
    "posing as curl": CHROMIUM | {"User-Agent": "curl/8", "Accept-Language": ""},
    "posing as Node": CHROMIUM | {"User-Agent": "node", "Accept-Language": "*"},
    "posing as PowerShell": CHROMIUM | {"User-Agent": "Mozilla/5.0 PowerShell/7.4"},
    "posing as a proxy": CHROMIUM | FORWARDED | {"Accept": "*/*", "Connection": "keep-alive"},
    "posing as Qt": QT | FORWARDED | {"Accept": ""},  # WebKitGTK spells Keep-Alive as Qt does
    "asking for a range": CHROMIUM | {"User-Agent": "x", "Accept-Encoding": "identity"},
}
PROGRAMS = {
    "bare": {},
    "requests": {"User-Agent": "python-requests/2.32", "Accept-Encoding": "gzip, deflate"},
    "kubelet": {"User-Agent": "kube-probe/1.31"},
    "PowerShell": {"User-Agent": "Mozilla/5.0 (Windows NT 10.0; en-US) WindowsPowerShell/5.1"},
    "Node": CHROMIUM | {"User-Agent": "node", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"},
    "Deno": {"User-Agent": "Deno/2.9.8", "Accept-Language": "*", "Accept-Encoding": "gzip,br"},
    "Qt": QT,
    "a proxy that closes": CHROMIUM | {"Connection": "close"},
    "a proxy that forwards": CHROMIUM | {"X-Forwarded-For": "192.0.2.1"},
    "a proxy with TLS": CHROMIUM | BROWSERS["over TLS"] | {"Via": "2.0 Caddy"},
}
MACHINE = socket.gethostname()
LABEL = MACHINE.split(".")[0]
OUR_HOSTS = ["localhost:8000", "LOCALHOST.:9", "a.localhost:80", "127.0.0.1:8000", "[::1]:8000"]
OUR_HOSTS += [f"{MACHINE}:8000", f"{LABEL.upper()}:8000", f"{LABEL}.local.:8000"]
OTHER_HOSTS = [
    *["", ".", ":8000", "[", "[]", "[::1", "[" + "1" * 99 + "]", "a" * 300 + ".localhost"],
    *["board.test:8000", "localhost.board.test", "127.0.0.1.board.test:8000", "notlocalhost:8000"],
    *[f"{LABEL}.test:8000", f"{LABEL}.local.test:8000", f"{LABEL}x.local:8000", f"{LABEL}x:8000"],
]


@pytest.fixture(scope="module")
def daemon():
    with Daemon(config={}) as daemon:
        yield daemon


def ask(daemon, host, headers, method="GET", path="/status"):
    with daemon.tcp_client() as client:
        response, _ = client.request(method, path, headers={"Host": host, **headers})
    return response.status


@pytest.mark.parametrize("browser", BROWSERS)
def test_a_browser_needs_a_host_that_is_ours(daemon, browser):
    for host in [*OUR_HOSTS, "localhost", "192.168.1.7"]:
        assert ask(daemon, host, BROWSERS[browser]) == 200
    for host in OTHER_HOSTS:
        with refusal(403, "must ask for localhost or an address"):
            ask(daemon, host, BROWSERS[browser])


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_may_give_any_host(daemon, program):
    assert ask(daemon, "board.test", PROGRAMS[program]) == 200
    assert ask(daemon, "board.test", PROGRAMS[program], "POST", "/reload") == 200


@pytest.mark.parametrize("browser", BROWSERS)
def test_a_post_without_an_origin_is_a_programs_whatever_it_looks_like(daemon, browser):
    assert ask(daemon, "board.test", BROWSERS[browser], "POST", "/v2/repository/index") == 200


def test_a_browser_may_read_through_a_proxy_to_the_socket(daemon):
    assert daemon.request("GET", "/status", headers=CHROMIUM | {"Host": "tensord"})[0].status == 200


def test_only_our_own_page_may_post(daemon):
    for host in OUR_HOSTS:
        assert ask(daemon, host, {"Origin": f"http://{host}"}, "POST", "/reload") == 200
    strangers = ["null", "", "http://localhost:3000", "https://localhost:8000", "http://board.test"]
    for host, origin in [
        *(("localhost:8000", origin) for origin in strangers),
        *((host, f"http://{host}") for host in OTHER_HOSTS),
        ("localhost", "http://localhost"),  # from the sample for nginx, if it also passed Host on
    ]:
        with refusal(403, "another site's web page"):
            ask(daemon, host, {"Origin": origin}, "POST", "/reload")


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_another_site_may_link_to_us_but_not_embed_us(daemon, site):
    headers = {"Sec-Fetch-Site": site}
    assert ask(daemon, "localhost:8000", headers | {"Sec-Fetch-Dest": "document"}) == 200
    for kind in ["script", "image", "iframe", "empty"]:
        with refusal(403, "another site's web page"):
            ask(daemon, "localhost:8000", headers | {"Sec-Fetch-Dest": kind})


def test_the_name_that_it_listens_on_is_ours():
    # The C library takes this name for 127.0.0.1, with no entry in /etc/hosts.
    with Daemon("--http", "0x7f.1:0", config={}) as daemon:
        assert ask(daemon, "0x7F.1:8000", CHROMIUM) == 200
        with refusal(403, "Host"):
            ask(daemon, "0x7f:8000", CHROMIUM)


def test_a_token_or_allow_anonymous_admits_any_host(tmp_path):
    (tmp_path / "token").write_text("secret")
    headers = CHROMIUM | {"Origin": "https://board.test", "Authorization": "Bearer secret"}
    for listen in [{"token_file": tmp_path / "token"}, {"allow_anonymous": True}]:
        with Daemon(config={"listen": listen}) as daemon:
            assert ask(daemon, "board.test", headers, "POST", "/reload") == 200
