"""Drives headless Chromium through its DevTools protocol, on a pair of pipes."""

import base64
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager

PROGRAM = "chromium-headless-shell"
# This name leads to loopback, as a rebinding site's would. No other is ever looked up.
OTHER_SITE = "other.test"
OPTIONS = [
    f"--host-resolver-rules=MAP {OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-sandbox",  # which cannot start as root; it opens only the tests' own pages
    "--remote-debugging-pipe",
]
PATIENCE_SECONDS = 120


class Browser:
    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True)
        # It reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", PROGRAM, *OPTIONS]
        self.process = subprocess.Popen(
            [*command, f"--user-data-dir={self.folder.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.unread, self.events, self.last_id = b"", [], 0
        return self

    def __exit__(self, *exception):
        with self.folder, self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, session=None, **params):
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": params}
        command |= {"sessionId": session} if session else {}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.last_id:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    @contextmanager
    def tab(self, url):
        """No script may throw in it, and nothing may break its page's policy."""
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.events.clear()
        tab = Tab(self, session)
        try:
            for domain in ["Page", "Runtime", "Log", "Network"]:
                tab.call(f"{domain}.enable")
            tab.open(url)
            yield tab
            assert not tab.complaints
        finally:
            self.call("Target.closeTarget", targetId=target)


class Tab:
    def __init__(self, browser, session):
        self.browser, self.session = browser, session

    def call(self, method, **params):
        return self.browser.call(method, self.session, **params)

    def events(self, method):
        self.call("Page.getFrameTree")  # collects those that are on their way
        return [
            event["params"]
            for event in self.browser.events
            if (event.get("method"), event.get("sessionId")) == (method, self.session)
        ]

    @property
    def complaints(self):
        logged = [event["entry"] for event in self.events("Log.entryAdded")]
        breaches = [entry for entry in logged if entry["source"] == "security"]
        return self.events("Runtime.exceptionThrown") + breaches

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert not self.complaints and time.monotonic() < deadline, self.text()
            time.sleep(0.02)
        return result

    @contextmanager
    def navigation(self):
        """Waits for the page that the block leads to."""
        loads = len(self.events("Page.loadEventFired"))
        yield
        self.wait_for(lambda: len(self.events("Page.loadEventFired")) > loads)

    def open(self, url):
        with self.navigation():
            self.call("Page.navigate", url=url)

    def run(self, function, *arguments):
        expression = f"({function})(...{json.dumps(arguments)})"
        reply = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector="body"):
        """What a user sees of it, with each run of spaces as one."""
        script = """(selector) => [...document.querySelectorAll(selector)]
            .filter((found) => found.checkVisibility()).map((found) => found.innerText).join(" ")"""
        return " ".join(self.run(script, selector).split())

    def see(self, words, selector="body"):
        self.wait_for(lambda: words in self.text(selector))

    def rectangles(self, selector):
        """Each is left, top, right and bottom."""
        script = """(selector) => [...document.querySelectorAll(selector)]
            .map((found) => found.getBoundingClientRect())
            .map((r) => [r.left, r.top, r.right, r.bottom])"""
        return self.run(script, selector)

    def centre_of(self, selector):
        self.run("(s) => document.querySelector(s).scrollIntoView({block: 'nearest'})", selector)
        left, top, right, bottom = self.rectangles(selector)[0]
        return {"x": (left + right) / 2, "y": (top + bottom) / 2}

    def click(self, selector):
        mouse = {"button": "left", "clickCount": 1, **self.centre_of(selector)}
        for step in ["mousePressed", "mouseReleased"]:
            self.call("Input.dispatchMouseEvent", type=step, **mouse)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def drop(self, path, selector):
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for step in ["dragEnter", "dragOver", "drop"]:
            self.call("Input.dispatchDragEvent", type=step, data=data, **self.centre_of(selector))

    def choose(self, path, selector):
        """Clicks, and answers the file dialog that opens."""
        self.call("Page.setInterceptFileChooserDialog", enabled=True)
        earlier = len(self.events("Page.fileChooserOpened"))
        self.click(selector)
        (dialog,) = self.wait_for(lambda: self.events("Page.fileChooserOpened")[earlier:])
        self.call("DOM.setFileInputFiles", files=[str(path)], backendNodeId=dialog["backendNodeId"])

    def imitate(self, width, height, scheme="light", is_phone=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1 + is_phone}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=is_phone)
        self.call("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])

    def screenshot(self):
        """A PNG of what is in view."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
