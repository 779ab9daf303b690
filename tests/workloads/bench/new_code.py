"""Ever-new code objects in ever-new stacks, 30 frames deep, so that a capture's tables never stop growing."""

import itertools
import random

print("ready", flush=True)
recent = []
for serial in itertools.count():
    scope = {}
    source = f"def f{serial}(rest):\n if rest: return rest[0](rest[1:])\n return sum(range(8000))"
    exec(compile(source, f"generated_{serial % 5000}.py", "exec"), scope)
    recent = [*recent[-300:], scope[f"f{serial}"]]
    for _ in range(3):
        recent[-1](random.choices(recent, k=30))
