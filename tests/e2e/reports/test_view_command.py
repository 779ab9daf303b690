"""Where `gpuprof view` writes its page, and how it starts a browser."""

import os
import shutil
from pathlib import Path

from support import FORMAT_1_CAPTURE, gpuprof


def without_browser(**variables):
    return {
        key: value for key, value in os.environ.items() if key not in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    } | variables


def test_without_a_display_it_prints_the_path(folder):
    result = gpuprof("view", FORMAT_1_CAPTURE, env=without_browser())
    assert result.stdout == f"{folder}/format-1.html\n" and "no display" in result.stderr
    gpuprof("export", FORMAT_1_CAPTURE, "-o", "exported.html")
    assert (
        Path("exported.html").read_text()
        == Path("format-1.html").read_text()
        == gpuprof("view", FORMAT_1_CAPTURE, "-o", "-").stdout
    )


def test_the_browser_gets_the_page(folder):
    page = "my page; $(x).html"
    gpuprof("view", FORMAT_1_CAPTURE, "-o", page, "--no-open", env=without_browser(BROWSER="cp %s seen"))
    assert not Path("seen").exists()
    result = gpuprof("view", FORMAT_1_CAPTURE, "-o", page, env=without_browser(BROWSER="./missing:cp %s seen"))
    assert Path("seen").read_text() == Path(page).read_text() and result.stderr == ""
    assert "cannot run ./missing" in gpuprof("view", FORMAT_1_CAPTURE, env=without_browser(BROWSER="./missing")).stderr

    opener = Path("xdg-open")
    opener.write_text('#!/bin/sh\necho "opened $1"\n')
    opener.chmod(0o755)
    result = gpuprof("view", FORMAT_1_CAPTURE, env=without_browser(DISPLAY="none", PATH=str(folder)))
    assert result.stdout.endswith(f"opened {folder}/format-1.html\n")


def test_it_never_overwrites_an_input():
    shutil.copy(FORMAT_1_CAPTURE, "job.gpuprof")
    Path("job.html").symlink_to("job.gpuprof")
    for flags in [], ["-o", "./job.gpuprof"]:
        assert "would overwrite" in gpuprof("view", "job.gpuprof", "--no-open", *flags, status=2).stderr
    assert Path("job.gpuprof").read_bytes() == FORMAT_1_CAPTURE.read_bytes()
