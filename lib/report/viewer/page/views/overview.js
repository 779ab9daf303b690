// The parts that are of the whole capture: heading, warnings and quality.

const QUALITY_TITLES = {
  samples: "Samples", unsettled: "Unsettled", truncated: "Truncated", ticks: "Ticks", late: "Late ticks",
  throttled: "Ticks put off by --max-pause", cpu_throttled: "Ticks put off by --max-cpu",
  unsampled_us: "Time not sampled", longest_pause_us: "Longest pause",
  native: "Native stacks", native_rooted: "Native stacks that reach the root", native_gaps: "Native stacks with a gap",
  native_missing: "Native stacks missing", gpu_events: "GPU events", host_events: "Host events",
  memory_events: "Memory events", dropped_events: "Dropped events", inferred: "GPU events with an inferred stack",
  launch_not_seen: "GPU events without their launch", unfinished_gpu_events: "GPU work that outlasted the window",
};

function showHeading() {
  const processes = data.processes.filter(({ selected }) => selected);
  const { duration, rate, filters } = data.job;
  const traces = data.captures.filter(({ isTrace }) => isTrace).length;
  const title = processesInOrder()[0]?.process.command || (traces ? counted(traces, "PyTorch trace") : "");
  byId("title").textContent = title;
  document.title = title ? `${title} – gpuprof` : "gpuprof";

  const hosts = [...new Set(processes.map(({ host }) => host).filter(Boolean))];
  const start = new Date(Math.min(...data.captures.map(({ realtime }) => realtime)) / 1e6);
  byId("subtitle").textContent = [
    duration > 0 && timeText(duration) + (rate && ` at ${rate}`),
    counted(processes.length, "process", "processes"),
    counted(data.threads.filter(({ selected }) => selected).length, "thread"),
    hosts.length > 1 ? counted(hosts.length, "host") : hosts[0],
    // The clock of an old trace may count from the machine's start.
    start.getFullYear() > 2000 && start.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    filters && `only ${filters}`,
  ].filter(Boolean).join(" · ");
}

// A figure that is zero is still worth showing if others of its kind are not.
function showQuality() {
  const figures = Object.fromEntries(data.quality.map(({ key, value }) => [key, value]));
  const hasEvents = figures.gpu_events + figures.host_events + figures.memory_events;
  const alwaysWith = {
    unsettled: figures.ticks,
    truncated: figures.ticks,
    late: figures.ticks,
    longest_pause_us: figures.ticks,
    dropped_events: hasEvents,
  };
  const shown = Object.keys(QUALITY_TITLES).filter((key) => figures[key] || alwaysWith[key]).map((key) => ({ key, value: figures[key] }));
  byId("quality").parentNode.hidden = !shown.length;
  fill(byId("quality"), shown.map(({ key, value }) => element(
    "div", {},
    element("dt", {}, QUALITY_TITLES[key]),
    element(
      "dd", { "data-key": key, "data-value": value }, key.endsWith("_us") ? timeText(1000 * value) : countText(value),
    ),
  )));
}

function showOverview() {
  showHeading();
  fill(byId("warnings"), data.warnings.map(({ text, fix }) =>
    element("li", {}, element("b", {}, "Warning: "), text, fix && element("div.muted", {}, `Fix: ${fix}`))));
  showQuality();
}
