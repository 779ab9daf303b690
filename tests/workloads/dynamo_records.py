"""The objects that torch.compile keeps, without PyTorch, so that any Python can have them and a test can spoil them.

It runs a "generated" file in Inductor's shape, whose calls stand for the marked lines of model().
"""

import collections
import ctypes
import linecache
import sys
import traceback
import types

KEY = "cab" + "c" * 49
GRAPH = """class <lambda>(torch.nn.Module):
    def forward(self, x: "f32[8]cuda:0"):
        # {first}
        mm: "f32[8]cuda:0" = torch.ops.aten.mm.default(x, x);  x = None
        # {costly}
        sin: "f32[8]cuda:0" = torch.ops.aten.sin.default(mm);  mm = None
        cos: "f32[8]cuda:0" = torch.ops.aten.cos.default(sin);  sin = None
        # {last}
        sum_1: "f32[]cuda:0" = torch.ops.aten.sum.default(cos);  cos = None
        return (sum_1,)
"""
WRAPPER = """def call(args):
    extern_kernels.mm(args)
    triton_red_fused_cos_sin_sum_0.run(args)
"""


def model(x):
    x = x @ x  # FIRST
    x = x.sin().cos()  # COSTLY
    return x.sum()  # LAST


FIRST, COSTLY, LAST = (model.__code__.co_firstlineno + offset for offset in (1, 2, 3))


def define(source, file, **scope):
    exec(compile(source, file, "exec"), scope)
    return scope


def module(name, **attributes):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(attributes)
    return sys.modules[name]


class Record:
    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)


class CompiledFxGraph(Record):
    def __call__(self):
        return self.current_callable(None)


class CleanupManager:
    instance = Record(values={})


def text(line):
    return linecache.getline(__file__, line).strip()


def add_graph(mm, kernel, function=model, file=__file__, shift=0):
    """`file` and `shift` tell where model() was when the graph was cached."""

    def trace(line):
        return f'  File "{file}", line {line + shift}, in model\n    {text(line)}\n'

    def comment(line):
        return f"File: {file}:{line + shift} in model, code: {text(line)}"

    kernels = {"extern_kernels": Record(mm=mm), "triton_red_fused_cos_sin_sum_0": Record(run=kernel)}
    graph = CompiledFxGraph(
        current_callable=define(WRAPPER, f"/any/cache/ab/{KEY}.py", **kernels)["call"],
        cache_key=KEY,
        source_code=WRAPPER,
        cache_linemap=[(2, trace(FIRST)), (3, trace(LAST))],
        inductor_post_grad_graph_str=GRAPH.format(first=comment(FIRST), costly=comment(COSTLY), last=comment(LAST)),
    )
    # Behind a closure, a function's own globals, a class and a method.
    holder = type("CompiledFunction", (), {"compiled_fw": graph.__call__})
    inner = define("def run(): holder.compiled_fw()", "/env/site-packages/torch/_functorch/codegen.py", holder=holder)
    name = f"__compiled_fn_{len(CleanupManager.instance.values)}"
    globals()[name] = wrap(inner["run"])
    CleanupManager.instance.values[id(function.__code__)] = [Record(scope=globals(), name=name)]
    return graph, globals()[name]


wrap = define("def wrap(fn):\n return lambda: fn()", "/env/site-packages/torch/_dynamo/eval_frame.py")["wrap"]
refused = (
    f"0/1: self._modules['head'].tag == 'secret'  # \nUser stack trace:\n  File \"{__file__}\", line {FIRST}, in model"
)
# More than one block of a deque.
metrics = collections.deque([Record(compile_id=f"9/{n}", fail_type=None) for n in range(90)], maxlen=64)
metrics.append(Record(compile_id="0/2", fail_type="Unsupported", fail_reason="Dynamo recompile limit exceeded\n"))
metrics.extend(Record(compile_id=f"8/{n}", fail_type=None) for n in range(50))
utils = module(
    "torch._dynamo.utils",
    guard_failures={model.__code__: [refused]},
    graph_break_reasons=[Record(reason="Why\nsecret", user_stack=[traceback.FrameSummary(__file__, LAST, "model")])],
    _compilation_metrics=metrics,
    CleanupManager=CleanupManager,
)
module("torch._dynamo.convert_frame", FRAME_COMPILE_COUNTER=collections.Counter({0: 3}))


def load_pytorch(libc10):
    ctypes.CDLL(libc10)
