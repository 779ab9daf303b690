"""Times the HTML report in Chromium, through its DevTools pipe, which needs no package."""

import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

TIMEOUT = 120

FLAGS = [
    "--headless=new",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1000",
    "--remote-debugging-pipe",
]

# The page sets this mark after its first complete frame. A mark's time counts from the navigation.
MILLISECONDS_TO_DRAW = "performance.getEntriesByName('drawn')[0]?.startTime"


class DevTools:
    def __init__(self, browser: "subprocess.Popen[bytes]") -> None:
        assert browser.stdin and browser.stdout
        self.requests, self.replies = browser.stdin, browser.stdout
        self.ids = itertools.count(1)

    def call(self, method: str, session: str | None = None, **parameters: object) -> Any:
        request = {"id": next(self.ids), "method": method, "params": parameters}
        if session:
            request["sessionId"] = session
        self.requests.write(json.dumps(request).encode() + b"\0")
        self.requests.flush()
        while (message := self.receive()).get("id") != request["id"]:
            pass
        return message.get("result", {})

    def receive(self) -> Any:
        message = bytearray()
        while (byte := self.replies.read(1)) != b"\0":
            if not byte:
                raise RuntimeError("Chromium has exited; is the package chromium installed?")
            message += byte
        return json.loads(message)


def wait_until_drawn(tools: DevTools, page: Path) -> float:
    target = tools.call("Target.createTarget", url="about:blank")["targetId"]
    session = tools.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
    tools.call("Runtime.evaluate", session, expression="0")  # Chromium's own start is not the page's.
    tools.call("Page.navigate", session, url=page.resolve().as_uri())
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        reply = tools.call("Runtime.evaluate", session, expression=MILLISECONDS_TO_DRAW)
        if milliseconds := reply.get("result", {}).get("value"):
            return float(milliseconds) / 1000
        time.sleep(0.1)
    raise RuntimeError(f"{page} did not draw within {TIMEOUT} s")


def seconds_to_open(page: Path) -> float:
    """From navigation until the page has drawn, in a browser with an empty cache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads requests from descriptor 3, and replies on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        command += [*FLAGS, f"--user-data-dir={profile}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            try:
                return wait_until_drawn(DevTools(browser), page)
            finally:
                browser.terminate()
