"""Each of our own linters passes a sound tree, and names what is wrong in an unsound one."""

import json
from pathlib import Path

import pytest
from support import DEBIAN, ROOT, run

SOUND = {
    "lib/base/text.h": "#pragma once\ninline int length() { return 1; }",
    "lib/os/file.h": '#pragma once\n#include "lib/base/text.h"\nint size();',
    "lib/os/file.cpp": '#include "lib/os/file.h"\nint size() { return length(); }',
    "agent/entry.cpp": '#include "lib/os/file.h"',
    "daemon/service/service.h": "",
    "cli/main.cpp": '#include "daemon/service/service.h"',
}


def write(files):
    run("git", "init", "--quiet", ".")
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")


def including(**edges):
    """Takes paths with `__` for `/` and no suffix. All of the headers are in use."""
    paths = {name: name.replace("__", "/") + ".h" for name in {*edges, *edges.values()}}
    files = dict.fromkeys(paths.values(), "") | {paths[a]: f'#include "{paths[b]}"' for a, b in edges.items()}
    return files | {"cli/all.cpp": "\n".join(f'#include "{path}"' for path in files if not path.startswith("agent"))}


def check_layout(status):
    return run(DEBIAN, ROOT / "tools/linters/check_layout.py", ".", status=status).stdout.splitlines()


def test_a_sound_layout():
    write(SOUND | {f"tools/{number}.py": "" for number in range(16)})
    assert check_layout(0) == []


@pytest.mark.parametrize(
    "files, problem",
    [
        (including(lib__base__a="lib__os__b"), "lib/base/a.h includes lib/os/b.h, against the order of lib:"),
        (including(lib__new__a="lib__base__b"), "lib/new/a.h includes lib/base/b.h, against the order of lib:"),
        (including(daemon__store__a="daemon__server__b"), "against the order of daemon:"),
        (including(lib__analysis__query__a="lib__analysis__b"), "against the order of lib/analysis:"),
        (including(lib__report__a="lib__report__text__b"), "against the order of lib/report:"),
        (including(lib__base__a="daemon__store__b"), "lib may not use daemon"),
        (including(daemon__store__a="cli__b"), "daemon may not use cli"),
        ({"agent/other.cpp": '#include "daemon/service/service.h"'}, "agent may not use daemon"),
        (including(cli__x__a="cli__y__b", cli__y__c="cli__x__d"), "the parts of cli form a cycle"),
        (including(cli__x__a="cli__b", cli__b="cli__x__c"), "the parts of cli form a cycle"),
        ({"lib/os/unused.h": ""}, "lib/os/unused.h is dead"),
        ({"lib/os/unused.h": "", "lib/os/unused.cpp": '#include "lib/os/unused.h"'}, "lib/os/unused.h is dead"),
        ({"lib/os/unused.h": "", "tests/unit/a.cpp": '#include "lib/os/unused.h"'}, "lib/os/unused.h is dead"),
        ({f"tools/{number}.py": "" for number in range(17)}, "tools has 17 source files"),
    ],
)
def test_an_unsound_layout(files, problem):
    write(SOUND | files)
    (printed,) = check_layout(1)
    assert problem in printed


def check_alone(status):
    """Returns the files that fail."""
    Path("build").mkdir(exist_ok=True)
    Path("build/compile_commands.json").write_text(json.dumps([{"command": f"c++ -std=c++20 -I{Path.cwd()} -c x"}]))
    printed = run(
        DEBIAN,
        ROOT / "tools/linters/check_alone.py",
        ".",
        "build",
        "--compiler=clang++",
        "--record=passed",
        status=status,
    )
    return [line.split()[0] for line in printed.stdout.splitlines() if line.endswith("does not compile alone:")]


def test_a_missing_include_is_found_and_not_forgotten():
    write(SOUND)
    assert check_alone(0) == []

    write({"lib/os/other.cpp": "int other() { return size(); }", "lib/os/other.h": "inline int twice = 2 * size();"})
    for _ in range(2):
        assert check_alone(1) == ["lib/os/other.cpp", "lib/os/other.h"]

    # The source that breaks has not changed since it passed.
    write({"lib/os/other.cpp": "", "lib/os/other.h": "", "lib/os/file.h": "int size();"})
    assert check_alone(1) == ["lib/os/file.cpp"]


def test_a_precompiled_header_hides_no_missing_include():
    include = '#include "lib/profile/profile.h"\n'
    users = {f"lib/report/user{number}.cpp": f"{include}Profile profile;" for number in range(3)}
    lacking = {
        "lib/report/page.h": "Profile read();",
        "lib/report/page.cpp": f'#include "lib/report/page.h"\n{include}',
    }
    write(SOUND | users | lacking | {"lib/profile/profile.h": "#pragma once\nstruct Profile {};"})
    assert check_alone(1) == ["lib/report/page.cpp"]

    write({"lib/profile/profile.h": "#pragma once\nstruct Profile { Missing member; };"})
    assert check_alone(1) == ["lib/profile/profile.h", "lib/report/page.cpp", *users]


def check_tidy(status):
    """On a unity build of lib/os. Returns what it prints."""
    unit = Path("build/Unity/unity.cxx").absolute()
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(f'#include "{Path.cwd()}/lib/os/file.cpp"\n')
    entry = {"directory": str(Path.cwd()), "file": str(unit), "command": f"c++ -std=c++20 -I{Path.cwd()} -c {unit}"}
    Path("build/compile_commands.json").write_text(json.dumps([entry]))
    linter = ROOT / "tools/linters/check_tidy.py"
    return run(DEBIAN, linter, ".", "build", "--program=clang-tidy", "--record=passed", status=status).stdout


def test_clang_tidy_runs_again_on_what_has_changed():
    write(SOUND | {".clang-tidy": (ROOT / ".clang-tidy").read_text()})
    assert "checked 1 of 1" in check_tidy(0)
    assert "checked 0 of 1" in check_tidy(0)

    # The header is two includes away from the unit.
    write({"lib/base/text.h": "inline int length() { int sizes[1] = {1}; return sizes[0]; }"})
    for _ in range(2):
        assert "modernize-avoid-c-arrays" in check_tidy(1)
