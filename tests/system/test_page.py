"""The status page, and other sites' pages, in headless Chromium."""

import http.server
import io
import re
import shutil
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.support.browser import OTHER_SITE, PROGRAM, Browser
from tests.support.daemon import Daemon, write_atomically
from tests.support.models import save_model
from tests.support.service import mark_of, save_marked

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'?#%41"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which(PROGRAM):
        pytest.skip(f"{PROGRAM} is not installed")
    with Browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    save_marked(folder / "m.onnx", 2)
    return folder


def serve(folder, *args, models=None, **config):
    models = models or {"m": {"path": folder / "m.onnx"}}
    return Daemon(*args, config={"models": models, **config}, cache=folder / "cache")


def url_of(daemon, host="127.0.0.1"):
    return f"http://{host}:{daemon.address.split(':')[1]}/"


def test_it_shows_the_daemon_and_fetches_nothing_else(browser, folder):
    daemon = serve(folder, limits={"max_memory": "512MiB"})
    with daemon, browser.tab(url_of(daemon)) as tab:
        status = daemon.get("/status")
        tab.see("m Ready", "#models")
        tab.see(status["models"]["m"]["digest"], "#models")
        tab.see("1, from config", "#models")
        tab.see(" ".join(status["devices"][0]["name"].split()), "#devices")
        tab.see("of 512 MiB", "#memory")
        tab.see("No model takes pictures")

        tab.click("[data-profile]")
        tab.see("the median of", ".profile")
        for kernel in daemon.post("/v2/models/m/profile")["kernels"]:
            assert kernel["name"] in tab.text(".profile")

        asked = {event["request"]["url"] for event in tab.events("Network.requestWillBeSent")}
        routes = ["", "status", "v2/models/stats", "v2/models/m/profile"]
        assert asked - {"data:,"} == {url_of(daemon) + route for route in routes}
        policy = daemon.request("GET", "/")[0].headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_it_shows_both_times_of_a_model_that_auto_timed(browser, folder):
    with serve(folder) as daemon, browser.tab(url_of(daemon)) as tab:
        tab.see("m Ready", "#models")
        assert "Timed" not in tab.text("#models")
        status = daemon.get("/status")
        status["models"]["m"]["timed_ms"] = {"vulkan": 347, "cpu": 0.25}
        answer_with = """status => {
            const real = fetch;
            fetch = async (url, options) =>
                `${url}`.endsWith("status") ? Response.json(status) : real(url, options);
        }"""
        tab.run(answer_with, status)
        tab.see("347 ms on vulkan, 250 µs on cpu", "#models")


def test_the_plots_follow_the_requests_and_spare_a_selection(browser, folder):
    with serve(folder) as daemon, browser.tab(url_of(daemon, "localhost")) as tab:
        tab.see("Answers a second 0 ", "#traffic")
        tab.run("() => getSelection().selectAllChildren(document.querySelector('.digest'))")
        busy = r"Answers a second [1-9].* Mean latency [\d.]+ [µm]?s "
        tab.wait_for(lambda: mark_of(daemon) and re.search(busy, tab.text("#traffic")))
        lines = "() => [...document.querySelectorAll('path:not(.grid)')].map((p) => p.getBBox().y)"
        rate_top, latency_top = tab.run(lines)
        assert 0 <= rate_top <= 0.6 and 0 < latency_top <= 1
        assert tab.run("() => getSelection().toString()").strip() == daemon.models["m"]["digest"]


def test_names_and_errors_stay_text_and_fit_a_phone(browser, folder, tmp_path):
    broken = tmp_path / f"{MARKUP}.onnx"
    broken.write_text("not a model")
    changing = shutil.copy(folder / "m.onnx", tmp_path / "m.onnx")
    models = {MARKUP: {"path": changing}, "w" * 200: {"path": broken}}
    with serve(folder, models=models) as daemon, browser.tab(url_of(daemon)) as tab:
        tab.imitate(320, 640, "dark", is_phone=True)
        error = daemon.models["w" * 200]["error"]
        assert MARKUP in error
        tab.see(f"{MARKUP} Ready")
        tab.see(f"w Failed {broken} It did not load: {error}")
        tab.click("[data-profile]")
        tab.see("the median of", ".profile")

        write_atomically(changing, "no longer a model")
        daemon.write_config({"models": models, MARKUP: 1})
        tab.see("The last update failed: ")
        tab.see("2 failed loads", "#summary")
        tab.see(MARKUP, "#notices")
        assert not tab.rectangles("img")
        assert tab.run("() => document.documentElement.scrollWidth") == 320


def test_it_shows_what_became_of_an_update(browser, folder, tmp_path):
    path = save_marked(tmp_path / "m.onnx", 2)
    with serve(folder, models={"m": {"path": path}}) as daemon, browser.tab(url_of(daemon)) as tab:
        save_marked(path, 3, length=5)
        status = daemon.reload()["models"]["m"]
        tab.see(f"Warning: {status['warning']}", "#models")
        assert status["digest"] in tab.text("#models")
        daemon.post("/v2/repository/models/m/rollback")
        tab.see("from rollback", "#models")


def test_it_asks_for_the_token_and_again_when_that_changes(browser, folder, tmp_path):
    token = tmp_path / "token"
    token.write_text("sécret✓")

    def enter(word):
        tab.type(word)
        tab.click("#login button")

    daemon = serve(folder, listen={"token_file": token})
    with daemon, browser.tab(url_of(daemon, OTHER_SITE)) as tab:
        tab.see("needs its token")
        assert "not the token" not in tab.text() and not tab.text("main")
        enter("guess")
        tab.see("That is not the token")
        enter("sécret✓ ")
        tab.see("m Ready")
        assert not tab.text("#login")

        tab.open(url_of(daemon, OTHER_SITE))
        tab.see("m Ready")
        tab.click("[data-profile]")
        tab.see("the median of", ".profile")

        write_atomically(token, "another")
        tab.see("needs its token")
        assert not tab.text("main")


def test_it_says_when_the_daemon_is_gone_and_recovers(browser, folder):
    with serve(folder) as daemon, browser.tab(url_of(daemon)) as tab:
        tab.see("m Ready")
        daemon.stop()
        tab.see("The daemon is unreachable since")
        tab.centre_of("#devices")
        ((_, top, _, _),) = tab.rectangles("#notices")
        assert top == 0 < tab.run("() => scrollY")
        with serve(folder, "--http", daemon.address, models={"new": {"path": folder / "m.onnx"}}):
            tab.see("new Ready")
            assert "nreachable" not in tab.text()


@pytest.mark.long
def test_a_daemon_that_hangs_is_unreachable_too(browser, folder):
    with serve(folder) as daemon, browser.tab(url_of(daemon)) as tab:
        tab.see("m Ready")
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            tab.see("The daemon is unreachable since")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        tab.see("Ready", "#summary")


# In the form of YOLOv10's output, the box around all that is red, of class 1; and an empty row.
RED_FINDER = """finder (float[1, 3, 128, 128] x) => (float[1, 2, 6] y) {
    red, green, blue = Split<axis = 1>(x)
    redness = Sub(red, green)
    is_red = Greater(redness, half)
    mask = Cast<to = 1>(is_red)
    spread = Mul(mask, distances)
    farthest = ReduceMax<axes = [2, 3], keepdims = 0>(spread)
    found = Einsum<equation = "nk,krc->nrc">(farthest, signs)
    y = Add(found, rest)
}"""


@pytest.fixture(scope="module")
def camera(folder):
    rows, columns = np.mgrid[:128, :128].astype("f")
    rest = np.zeros((1, 2, 6), "f")
    rest[0, 0] = [128, 128, 0, 0, 0.9, 1]
    finder = save_model(
        folder / "finder.onnx",
        RED_FINDER,
        half=np.float32(0.5),
        distances=np.stack([128 - columns, 128 - rows, columns + 1, rows + 1]),
        signs=np.stack([np.diag(np.float32([-1, -1, 1, 1, 0, 0]))[:4], np.zeros((4, 6), "f")], 1),
        rest=rest,
    )
    text = """colours (float[1, 3, 8, 8] x) => (float[1, 3] y) {
        y = ReduceMean<axes = [2, 3], keepdims = 0>(x)
    }"""
    colours = save_model(folder / "colours.onnx", text)
    (folder / "finder.txt").write_text(f"nothing\n{MARKUP}\n")
    (folder / "colours.txt").write_text("reddish\ngreenish\nbluish\n")
    models = {
        "m": {"path": folder / "m.onnx"},
        MARKUP: {"path": finder, "labels": folder / "finder.txt", "task": {"detect": "yolov10"}},
        "colours": {"path": colours, "labels": folder / "colours.txt", "task": "classify"},
    }
    with serve(folder, models=models) as daemon:
        yield daemon


def save_picture(path, orientation=1):
    picture = Image.new("RGB", (640, 400), (0, 120, 0))
    picture.paste((255, 0, 0), (60, 40, 280, 170))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture.save(path, exif=exif)
    return path


def assert_box_surrounds_the_red(tab, picture):
    """Compares the box with the pixels that Chromium paints."""
    tab.wait_for(lambda: tab.rectangles(f".frame:has(.box) img[alt='{picture.name}']"))
    tab.run("() => document.querySelector('.frame img').decode()")
    tab.centre_of(".frame")
    (box,) = tab.rectangles(".box")
    tab.run("() => document.querySelector('.box').style.opacity = 0")
    pixels = np.asarray(Image.open(io.BytesIO(tab.screenshot())).convert("RGB"))
    rows, columns = np.nonzero((pixels[..., 0] > 230) & (pixels[..., 1:].max(-1) < 30))
    red = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    assert box == pytest.approx(red / tab.run("() => devicePixelRatio"), abs=7)


def test_a_dropped_picture_gets_its_box_however_it_is_turned(browser, camera, tmp_path):
    with browser.tab(url_of(camera)) as tab:
        tab.imitate(1000, 700)
        tab.see("Choose a picture")
        for name in ["1.png", "6.png", "2.jpg", "3.jpg", "6.jpg", "7.jpg"]:
            picture = save_picture(tmp_path / name, orientation=int(name[0]))
            tab.drop(picture, "#drop" if name == "1.png" else "#traffic")
            assert_box_surrounds_the_red(tab, picture)
        assert tab.text(".box") == f"{MARKUP} 90%" and len(tab.rectangles("img")) == 1
        tab.see("1 prediction in 400 × 640 pixels")

        paste = """(bytes) => {
            const clipboardData = new DataTransfer();
            clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png"));
            document.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
        }"""
        tab.run(paste, list(save_picture(tmp_path / "pasted.png").read_bytes()))
        assert_box_surrounds_the_red(tab, tmp_path / "pasted.png")

        (tmp_path / "cut.jpg").write_bytes(picture.read_bytes()[:900])
        tab.drop(tmp_path / "cut.jpg", "#drop")
        tab.see("cut.jpg: ", "#picture .notice")
        assert not tab.rectangles(".box")


def test_a_phone_chooses_a_picture_and_a_model(browser, camera, tmp_path):
    with browser.tab(url_of(camera)) as tab:
        tab.imitate(360, 740, "dark", is_phone=True)
        tab.see("Choose a picture")
        picture = save_picture(tmp_path / "portrait.jpg", orientation=8)
        tab.choose(picture, "#drop")
        assert_box_surrounds_the_red(tab, picture)
        assert tab.run("() => document.documentElement.scrollWidth") == 360

        choose = """(name) => {
            const list = document.querySelector("select");
            list.value = name;
            list.dispatchEvent(new Event("change"));
            return [...list.options].map((option) => option.text);
        }"""
        assert tab.run(choose, "colours") == [MARKUP, "colours"]
        tab.see("bluish", "#picture")
        assert tab.text("#picture .line").startswith("greenish") and not tab.rectangles(".box")


def test_the_profile_of_a_model_with_a_task_is_that_of_a_picture(browser, camera, tmp_path):
    picture = save_picture(tmp_path / "picture.jpg").read_bytes()
    count = len(camera.post("/v2/models/colours/predict/profile", picture)["kernels"])
    assert count > len(camera.post("/v2/models/colours/profile")["kernels"])
    with browser.tab(url_of(camera)) as tab:
        tab.see("colours Ready")
        tab.click("[data-profile=colours]")
        tab.see(f"{count} kernels in", ".profile")


FETCH = "async (url, options) => (await fetch(url, options)).status"


def test_a_rebinding_page_gets_nothing(browser, folder):
    with serve(folder) as daemon, browser.tab(url_of(daemon, OTHER_SITE)) as tab:
        # The refusal is a document of that site, so a script in it stands for the site's own.
        tab.see("must ask for localhost or an address")
        disguise = {"User-Agent": "node", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"}
        for options in [
            {},
            {"headers": disguise | {"Host": "localhost"}, "referrerPolicy": "no-referrer"},
            {"headers": {"User-Agent": "", "Accept-Language": "", "Range": "bytes=0-"}},
            {"headers": {"Connection": "close", "Via": "1.1 proxy", "X-Forwarded-For": "::1"}},
            {"method": "HEAD", "mode": "no-cors"},
            {"method": "POST", "mode": "no-cors", "referrerPolicy": "no-referrer"},
            {"method": "POST", "mode": "same-origin", "keepalive": True},
        ]:
            assert tab.run(FETCH, "/status", options) == 403
        assert tab.run(FETCH, "/v2/repository/models/m/unload", {"method": "POST"}) == 403
        # So far its User-Agent gave it away: this Chromium has no language, and lets no script
        # change that header. The standard has it the other way round.
        tab.call("Network.setUserAgentOverride", userAgent="curl/8", acceptLanguage="en")
        assert tab.run(FETCH, "/status", {"referrerPolicy": "no-referrer"}) == 403
        assert mark_of(daemon) == 2


@contextmanager
def other_site(html):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{OTHER_SITE}:{server.server_port}/"
        finally:
            server.shutdown()


@pytest.mark.parametrize("referrer", ["origin", "no-referrer"])  # the latter makes Origin "null"
def test_another_site_can_link_to_the_page_but_not_post_a_form(browser, folder, referrer):
    with serve(folder) as daemon:
        routes = ["v2/repository/models/m/unload", "v2/models/m/predict", "v1/vision/detection"]
        buttons = (f"<button formaction={url_of(daemon)}{route}>go</button>" for route in routes)
        html = f"""<meta name=referrer content={referrer}><a href={url_of(daemon)}>link</a>
            <form method=post enctype=multipart/form-data>
            <input type=file name=image>{"".join(buttons)}</form>"""
        with other_site(html) as site, browser.tab(site) as tab:
            for route in routes:
                with tab.navigation():
                    tab.click(f"[formaction$='{route}']")
                tab.see("another site's web page")
                tab.open(site)
            with tab.navigation():
                tab.click("a")
            tab.see("m Ready")
