"""The programs that read gpuprof's exports."""

import collections
import contextlib
import gzip
import json
import re
import shutil
from decimal import Decimal
from pathlib import Path

import browser
import interpreters
import jsonschema
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
from support import run, unavailable

GPU_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset"}

HTA = """
import json, sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
times = analysis.get_temporal_breakdown(visualize=False).merge(analysis.get_comm_comp_overlap(visualize=False))
work = {rank: events[events["stream"] > 0] for rank, events in analysis.t.traces.items()}
print(json.dumps({
    int(row["rank"]): {
        "events": len(work[row["rank"]]),
        "launched": int((work[row["rank"]]["index_correlation"] > 0).sum()),
        "span_us": row["kernel_time(us)"],
        "idle_us": row["idle_time(us)"],
        "compute_us": row["compute_time(us)"],
        "non_compute_us": row["non_compute_time(us)"],
        "overlap_percent": row["comp_comm_overlap_pctg"],
    }
    for row in times.to_dict("records")
}))
"""


def hta_breakdown(folder):
    """By rank, and with the keys of a GPU in `report --json`. HTA cuts events down to whole microseconds."""
    printed = run(interpreters.find("readers"), "-c", HTA, folder).stdout
    return {int(rank): row for rank, row in json.loads(printed.splitlines()[-1]).items()}


def pprof(file, *flags):
    if not shutil.which("go"):
        unavailable("needs Go, for `go tool pprof`")
    result = run("go", "tool", "pprof", *flags, file)
    assert all("as range, not regexp" in line for line in result.stderr.splitlines()), result.stderr
    return result.stdout


def speedscope_release():
    (folder,) = interpreters.find("readers").parents[1].glob("lib/*/site-packages/perf8/speedscope")
    return folder


def load_speedscope(file):
    """Fails unless the file follows speedscope's schema."""
    document = json.loads(Path(file).read_text())
    jsonschema.validate(document, json.loads((speedscope_release() / "file-format-schema.json").read_text()))
    return document


@contextlib.contextmanager
def opened_in_speedscope(file, driver):
    # Its own page would fetch a font from the network.
    index = shutil.copytree(speedscope_release(), Path("speedscope")) / "index.html"
    index.write_text(re.sub('<link href="https:[^>]*>', "", index.read_text()))
    with browser.opened(index, driver) as page:
        browser.wait_for(page, lambda: page.find_elements("css selector", "input[type=file]"))
        page.find_element("css selector", "input[type=file]").send_keys(str(Path(file).absolute()))
        browser.wait_for(page, lambda: page.title != "speedscope" or "went wrong" in page.page_source)
        yield page


def load_chrome(file):
    """Fails unless slices nest, hosts and GPUs keep apart, and every flow joins a call to its work."""
    opener = gzip.open if str(file).endswith(".gz") else open
    with opener(file, "rt", encoding="ascii") as text:
        trace = json.load(text, parse_float=Decimal)
    events = trace["traceEvents"]
    tracks = collections.defaultdict(list)
    for event in slices(trace):
        tracks[event["pid"], event["tid"]].append(event)
    labels = {event["pid"]: event["args"]["labels"] for event in events if event["name"] == "process_labels"}
    named = [(event["pid"], event["tid"]) for event in events if event["ph"] == "M" and event["name"] == "thread_name"]
    assert sorted(named) == sorted(tracks)

    for (pid, _), track in tracks.items():
        ends = []
        for event in sorted(track, key=lambda event: (event["ts"], -event["dur"])):
            while ends and ends[-1] <= event["ts"]:
                ends.pop()
            assert event["dur"] >= 0 and (not ends or event["ts"] + event["dur"] <= ends[-1]), event
            ends.append(event["ts"] + event["dur"])
            assert labels[pid] == (f"GPU {event['args']['device']}" if event["cat"] in GPU_CATEGORIES else "CPU")
    on_host = {number for track in tracks if labels[track[0]] == "CPU" for number in track}
    assert on_host.isdisjoint(number for track in tracks if labels[track[0]] != "CPU" for number in track)

    anchors = {
        (event["cat"] in GPU_CATEGORIES, event["pid"], event["tid"], event["ts"], event["args"].get("correlation"))
        for event in slices(trace)
    }
    flows = [event for event in events if event.get("cat") == "ac2g"]
    assert all((flow["ph"] == "f", flow["pid"], flow["tid"], flow["ts"], flow["id"]) in anchors for flow in flows)
    starts = [flow["id"] for flow in flows if flow["ph"] == "s"]
    assert sorted(starts) == sorted({flow["id"] for flow in flows if flow["ph"] == "f" and flow["bp"] == "e"})
    return trace


def slices(trace, *categories):
    return [
        event for event in trace["traceEvents"] if event["ph"] == "X" and event["cat"] in (categories or [event["cat"]])
    ]


def nvtx_library():
    """NVIDIA's, for a job to call through ctypes."""
    import nvidia.nvtx

    return Path(nvidia.nvtx.__path__[0], "lib/libnvToolsExt.so.1")


def otlp_samples(body):
    """Each one's metric, attributes, functions from the leaf on, and value."""
    request = ExportProfilesServiceRequest.FromString(body)
    tables = request.dictionary
    text = tables.string_table
    assert text[0] == "" and all(table[0].ByteSize() == 0 for _, table in tables.ListFields() if table is not text)

    def plain(value):
        return getattr(value, value.WhichOneof("value"))

    for resource in request.resource_profiles:
        of_process = {pair.key: plain(pair.value) for pair in resource.resource.attributes}
        (scope,) = resource.scope_profiles
        for profile in scope.profiles:
            assert scope.scope.name == "gpuprof" and profile.time_unix_nano > 0 < profile.duration_nano
            for sample in profile.samples:
                own = [tables.attribute_table[index] for index in sample.attribute_indices]
                locations = [tables.location_table[i] for i in tables.stack_table[sample.stack_index].location_indices]
                functions = [
                    text[tables.function_table[one.lines[0].function_index].name_strindex] for one in locations
                ]
                attributes = of_process | {text[pair.key_strindex]: plain(pair.value) for pair in own}
                yield text[profile.sample_type.type_strindex], attributes, functions, sum(sample.values)
