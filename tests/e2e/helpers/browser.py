"""Drives Debian's Chromium, headless and with no network."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait
from support import TIMEOUT, unavailable

FLAGS = [
    "--headless=new",
    # The sandbox refuses to start as root, which is how containers run the tests.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-smooth-scrolling",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1000",
]


@contextlib.contextmanager
def chromium():
    """A Selenium driver. Starting one takes seconds, so a module with many tests shares it."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        unavailable("needs the packages chromium and chromium-driver")
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    # Selenium would go through a configured proxy even to reach its own driver.
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "localhost"]))
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    # A shared browser outlives the test whose folder TMPDIR names.
    with tempfile.TemporaryDirectory(prefix="gpuprof-browser-", dir="/tmp", ignore_cleanup_errors=True) as home:
        environment = {**os.environ, "TMPDIR": home, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home}
        with webdriver.Chrome(options, webdriver.ChromeService(driver, env=environment)) as started:
            started.set_script_timeout(TIMEOUT)
            yield started


def console_errors(driver):
    """Those since the last call."""
    return [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]


@contextlib.contextmanager
def opened(file, driver=None):
    """Yields a driver that shows `file`, and fails if the page logs an error."""
    with contextlib.nullcontext(driver) if driver else chromium() as page:
        console_errors(page)
        page.get(Path(file).resolve().as_uri())
        try:
            yield page
        finally:
            assert console_errors(page) == []


def wait_for(driver, condition):
    """Returns the first true value of `condition()`."""
    return WebDriverWait(driver, TIMEOUT, poll_frequency=0.02).until(lambda _: condition())
