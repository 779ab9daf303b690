// The parts that are of the whole capture: heading, findings, warnings, GPUs and quality.

const FINDING_TITLES = {
  data_loader: "DataLoader", gil: "GIL", gc: "GC", sync: "Sync", launch_bound: "Launch-bound", oom: "Out of memory",
};

const QUALITY_TITLES = {
  samples: "Samples", unsettled: "Unsettled", truncated: "Truncated", ticks: "Ticks", late: "Late ticks",
  throttled: "Ticks put off by --max-pause", unsampled_us: "Time not sampled", longest_pause_us: "Longest pause",
  native: "Native stacks", native_rooted: "Native stacks that reach the root", native_gaps: "Native stacks with a gap",
  native_missing: "Native stacks missing", gpu_events: "GPU events", host_events: "Host events",
  memory_events: "Memory events", dropped_events: "Dropped events", inferred: "GPU events with an inferred stack",
  launch_not_seen: "GPU events without their launch",
};

function showHeading() {
  const processes = data.processes.filter(({ selected }) => selected);
  const { duration, rate, filters } = data.job;
  const traces = data.captures.filter(({ isTrace }) => isTrace).length;
  const title = processes.find(({ command }) => command)?.command ?? (traces ? counted(traces, "PyTorch trace") : "");
  byId("title").textContent = title;
  document.title = title ? `${title} – gpuprof` : "gpuprof";

  const hosts = [...new Set(processes.map(({ host }) => host).filter(Boolean))];
  const start = new Date(Math.min(...data.captures.map(({ realtime }) => realtime)) / 1e6);
  byId("subtitle").textContent = [
    duration > 0 && timeText(duration) + (Number(rate) > 0 ? ` at ${rate} Hz` : ""),
    counted(processes.length, "process", "processes"),
    counted(data.threads.filter(({ selected }) => selected).length, "thread"),
    hosts.length > 1 ? counted(hosts.length, "host") : hosts[0],
    // The clock of an old trace may count from the machine's start.
    start.getFullYear() > 2000 && start.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    filters && `only ${filters}`,
  ].filter(Boolean).join(" · ");
}

// A line of code, as a button that searches for it.
function placeLink({ place, file, line }, metricName) {
  const onclick = () => {
    const choice = byId("metric");
    const metric = availableMetrics().findIndex(({ name, poolName = data.job.pool }) => name === metricName && poolName === data.job.pool);
    if (metric >= 0) {
      choice.selectedIndex = metric;
      choice.onchange();
    }
    searchFor(`(${place}:${line})`);
    byId("flame-section").scrollIntoView();
    byId("flame").querySelector("canvas").focus({ preventScroll: true });
  };
  return place && element("button.plain.link.code", { type: "button", title: `Find ${file}:${line} in the flame graph`, onclick }, `${place}:${line}`);
}

function showFindings() {
  const metrics = { leak: "live", cycle: "alloc", peak: "peak", oom: "peak" };
  fill(byId("findings"), data.findings.map((finding) => {
    const { kind, text, process } = finding;
    const title = FINDING_TITLES[kind] ?? kind.charAt(0).toUpperCase() + kind.slice(1).replaceAll("_", " ");
    const where = [placeLink(finding, metrics[kind] ?? "wall"), data.processes.length > 1 && element("span.muted", {}, ` ${process}`)];
    return element("li", { "data-kind": kind }, element("span.badge", {}, title), element("div", {}, element("div", {}, where), element("p", {}, text)));
  }));
  byId("no-findings").hidden = data.findings.length > 0;
  fill(byId("warnings"), data.warnings.map(({ text, fix }) =>
    element("li", {}, element("b", {}, "Warning: "), text, fix && element("div.muted", {}, `Fix: ${fix}`))));
}

function gpuCard(gpu) {
  const { span, idle, compute, communication, overlap } = gpu;
  const exposed = communication - overlap;
  const parts = [
    ["compute", compute, solidColor("kernel")],
    ["communication", exposed, solidColor("communication")],
    ["copies", span - idle - compute - exposed, solidColor("copy")],
    ["idle", idle, quietColor()],
  ].filter(([, time]) => time > 0);
  const notes = [
    gpu.events > 0 ? `${counted(gpu.events, "event")} in ${timeText(span)}` : "No events were recorded",
    communication > 0 && `compute overlaps ${percentText(overlap, communication)} of communication`,
    gpu.use && `whole device: ${gpu.use}`,
  ];
  return element(
    "div.gpu", {},
    element("h3", {}, `GPU ${gpu.device} `, element("span.muted", {}, [gpu.name, data.processes[gpu.process].name].filter(Boolean).join(" · "))),
    span > 0 && element("div.bar", { "aria-hidden": true }, parts.map(([, time, color]) => element("span", { style: `flex: ${time / span}; background: ${color}` }))),
    element("ul.legend", {}, parts.map(([name, time, color]) =>
      element("li", { title: timeText(time), "data-part": name, "data-value": time }, swatch(color), `${name} `, element("b", {}, percentText(time, span))))),
    element("p.help", {}, notes.filter(Boolean).join("; ")),
  );
}

// A figure that is zero is still worth showing if others of its kind are not.
function showQuality() {
  const figures = Object.fromEntries(data.quality.map(({ key, value }) => [key, value]));
  const hasEvents = figures.gpu_events + figures.host_events + figures.memory_events;
  const alwaysWith = { unsettled: figures.ticks, truncated: figures.ticks, late: figures.ticks, longest_pause_us: figures.ticks, dropped_events: hasEvents };
  const shown = data.quality.filter(({ key, value }) => value || alwaysWith[key]);
  byId("quality").parentNode.hidden = !shown.length;
  fill(byId("quality"), shown.map(({ key, value }) => element(
    "div", {},
    element("dt", {}, QUALITY_TITLES[key]),
    element("dd", { "data-key": key, "data-value": value }, key.endsWith("_us") ? timeText(1000 * value) : countText(value)),
  )));
}

function showOverview() {
  showHeading();
  showFindings();
  showQuality();
  byId("gpu-section").hidden = !data.gpus.length;
  watch(["theme"], () => fill(byId("gpus"), data.gpus.map(gpuCard)));
}
