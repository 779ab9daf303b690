"""Generates call chains from a seed, and rests at the end of each.

Each chain is compiled, run and freed in turn, so its code objects take over the addresses of the
one before. At the end it prints the stacks that sys._current_frames() saw. `ready` comes first,
and it starts on a line of input.
"""

import gc
import json
import random
import sys
import threading
import time

# Each calls NEXT() from a function named NAME.
LINKS = [
    "def NAME():\n    return NEXT()\n",
    "def NAME():\n    return max(\n        0,\n        NEXT(\n        ),\n        1,\n    )\n",
    "def NAME():\n    return [\n        NEXT()\n        for _ in range(1)\n    ][0]\n",
    "def NAME():\n    return len({\n        key: NEXT()\n        for key in 'a'\n        if key\n    })\n",
    "def NAME():\n    return sum(\n        NEXT()\n        for _ in range(1)\n    )\n",
    "def NAME_g():\n    yield 0\n    yield NEXT()\ndef NAME():\n    for value in NAME_g():\n        pass\n    return 0\n",
    "def NAME_g():\n    yield NEXT()\ndef NAME_h():\n    yield from NAME_g()\ndef NAME():\n    return list(NAME_h())[0]\n",
    "async def NAME_a():\n    NEXT()\nasync def NAME_b():\n    await NAME_a()\n"
    "def NAME():\n    try:\n        NAME_b().send(None)\n    except StopIteration:\n        return 0\n",
    "def NAME_d(f):\n    def wrapper():\n        return f()\n    return wrapper\n@NAME_d\ndef NAME():\n    return NEXT()\n",
    "def NAME_d(f):\n    NEXT()\n    return f\ndef NAME():\n    @NAME_d\n    def inner():\n        pass\n    return 0\n",
    "def NAME():\n    try:\n        1 / 0\n    except ZeroDivisionError:\n        return NEXT()\n",
    "def NAME():\n    try:\n        try:\n            1 / 0\n        finally:\n            NEXT()\n"
    "    except Exception:\n        return 0\n",
    "class NAME_c:\n    def __enter__(self): pass\n    def __exit__(self, *_):\n        NEXT()\n"
    "def NAME():\n    with NAME_c():\n        pass\n    return 0\n",
    "class NAME_c:\n    def __init__(self):\n        NEXT()\ndef NAME():\n    NAME_c()\n    return 0\n",
    "class NAME_c:\n    @property\n    def p(self):\n        return NEXT()\ndef NAME():\n    return (NAME_c()\n        .p)\n",
    "def NAME():\n    class Body:\n        NEXT()\n    return 0\n",
    "def NAME():\n    exec('\\n\\nNEXT()', globals())\n    return 0\n",
    "def NAME():\n    return sorted([0], key=lambda _:\n        NEXT())[0]\n",
]

seen = []
armed = False


def rest():
    if armed:
        frame, stack = sys._current_frames()[threading.get_ident()].f_back, []
        while frame:
            stack.append(f"{frame.f_code.co_name} ({frame.f_code.co_filename}:{frame.f_lineno})")
            frame = frame.f_back
        seen.append(stack[::-1])
        time.sleep(0.02)  # REST
    return 0


def generate(rng, number):
    source, callee = "", "rest"
    for level in range(rng.randint(1, 6)):
        name = f"f{number:03}_{level}"
        link = rng.choice(LINKS).replace("NAME", name).replace("NEXT", callee)
        # Long jumps in lines and in bytecode have encodings of their own.
        padding = "\n" * rng.choice([0, 3, 200]) + "    x = [0, len]\n" * rng.choice([0, 1, 90])
        source += "\n" * rng.randint(0, 300) + link.replace(f"def {name}():\n", f"def {name}():\n{padding}")
        callee = name
    return source, callee


def main():
    global armed
    rng = random.Random(int(sys.argv[1]))
    print("ready", flush=True)
    sys.stdin.readline()
    for number in range(int(sys.argv[2])):
        source, entry = generate(rng, number)
        scope = {"rest": rest}
        exec(compile(source, f"generated{number:03}.py", "exec"), scope)
        # Warm code is specialized, and inlines calls that cold code does not.
        armed = False
        for _ in range(rng.choice([0, 80])):
            scope[entry]()
        armed = True
        scope[entry]()
        del scope
        gc.collect()
    print(json.dumps(seen))


# Further threads of a free-threaded build run their own copies of the bytecode.
thread = threading.Thread(target=main)
thread.start()
thread.join()
