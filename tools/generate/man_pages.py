"""Writes a man page for each command, from its --help.

man_pages.py FOLDER_OF_THE_PROGRAMS MAN_FOLDER
"""

import datetime
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ENTRY = re.compile(r"^  (\S.*?)(?: {2,}|\n {3,})(.*)$", re.MULTILINE)


def escaped(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(ga")


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def sections(help_text: str) -> Iterator[tuple[str, str]]:
    for block in help_text.strip().split("\n\n")[1:]:
        title, _, body = block.strip("\n").partition(":\n")
        yield title, body


def page(name: str, number: int, help_text: str, version: str, related: list[str]) -> Iterator[str]:
    summary, usage = help_text.splitlines()[:2]
    yield f'.TH {name.upper()} {number} {datetime.date.today()} "{version}"'
    yield from (".SH NAME", f"{escaped(name)} \\- {escaped(summary)}")
    yield from (".SH SYNOPSIS", escaped(usage.removeprefix("Usage: ")))
    for title, body in sections(help_text):
        yield f".SH {title.upper()}"
        if title == "Example":
            yield from (".EX", *(escaped(line.strip()) for line in body.splitlines()), ".EE")
            continue
        for term, meaning in ENTRY.findall(body):
            yield from (".TP", rf"\fB{escaped(term)}\fR", escaped(meaning))
    yield from (".SH SEE ALSO", escaped(", ".join(related)), ".PP", "The manual is in share/doc/gpuprof/docs.")


def main() -> None:
    programs, manuals = map(Path, sys.argv[1:])
    version = output_of(programs / "gpuprof", "--version").strip()

    def write(words: list[str], number: int, related: list[str]) -> None:
        name = "-".join(words)
        file = manuals / f"man{number}/{name}.{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        help_text = output_of(programs / words[0], *words[1:], "--help")
        file.write_text("\n".join(page(name, number, help_text, version, related)) + "\n")

    listing = dict(sections(output_of(programs / "gpuprof", "--help")))["Subcommands"]
    commands = [term.partition(",")[0] for term, _ in ENTRY.findall(listing)]
    write(["gpuprof"], 1, [*(f"gpuprof-{command}(1)" for command in commands), "gpuprofd(8)"])
    write(["gpuprofd"], 8, ["gpuprof(1)"])
    for command in commands:
        write(["gpuprof", command], 1, ["gpuprof(1)"])


if __name__ == "__main__":
    main()
