// Findings, the GPUs' time and why they were idle, steps and compiling. These are of the whole capture.

const FINDING_TITLES = {
  data_loader: "DataLoader", gil: "GIL", gc: "GC", sync: "Sync", launch_bound: "Launch-bound", oom: "Out of memory",
  cpu_starved: "CPU-starved",
};

const FINDING_METRICS = { leak: "live", cycle: "alloc", peak: "peak", oom: "peak", launch_bound: "api" };
const MOST_CAUSES = 5;
const MOST_LOOPS = 8;

// A button that searches the flame graph.
function searchLink(text, search, metricName = "wall", title = text) {
  const onclick = () => {
    chooseMetric(metricName);
    searchFor(search);
    byId("flame-section").scrollIntoView();
    byId("flame").querySelector("canvas").focus({ preventScroll: true });
  };
  return element(
    "button.plain.link.code", { type: "button", title: `Find ${title} in the flame graph`, onclick }, text,
  );
}

function findingItem({ kind, cause, advice, source, process, place, file, line }) {
  const title = FINDING_TITLES[kind] ?? kind.charAt(0).toUpperCase() + kind.slice(1).replaceAll("_", " ");
  const where = [
    place && searchLink(`${place}:${line}`, `(${place}:${line})`, FINDING_METRICS[kind], `${file}:${line}`),
    data.processes.length > 1 && element("span.muted", {}, ` ${process}`),
  ];
  return element(
    "li",
    { "data-kind": kind },
    element("span.badge", {}, title),
    element(
      "div", {},
      element("div", {}, where),
      source && element("div.code.source.quote", {}, source),
      element("p", {}, cause, advice && " ", advice && element("b", {}, advice)),
    ),
  );
}

// The largest shares, and one line for the rest. `amount` makes text of a time.
function causeList(label, shares, least, amount) {
  const shown = shares.filter(({ time }) => time >= least).slice(0, MOST_CAUSES);
  const rest = shares.slice(shown.length).reduce((sum, { time }) => sum + time, 0);
  const item = ({ cause, phrase, place, time }) => element(
    "li", { "data-cause": cause, "data-value": time },
    element("b", {}, amount(time)),
    element(
      "span", {},
      phrase,
      place && element("span.muted", {}, " · "),
      place && searchLink(place, place, FINDING_METRICS[cause]),
    ),
  );
  return shown.length > 0 && element(
    "div.causes", {},
    element("p.help", {}, label),
    element(
      "ul", {}, [...shown, ...(rest >= least ? [{ phrase: "other causes and lines", time: rest }] : [])].map(item),
    ),
  );
}

function gpuEntry(gpu) {
  // The gaps in a trace that lacks events are not idle time.
  const { span, communication, overlap } = gpu.isWhole ? gpu : { span: 0, communication: 0 };
  const parts = [
    ["compute", gpu.compute, solidColor("kernel")],
    ["communication", gpu.exposed, solidColor("communication")],
    ["copies", gpu.copies, solidColor("copy")],
    ["idle", gpu.idle, quietColor()],
  ].filter(([, time]) => time > 0 && gpu.isWhole);
  const notes = [
    gpu.events > 0 ? `${counted(gpu.events, "event")} in ${timeText(gpu.span)}` : "No events were recorded",
    !gpu.isWhole && "the trace lacks events, so the idle time is not known",
    communication > 0 && `compute overlaps ${percentText(overlap, communication)} of communication`,
    gpu.use && `whole device: ${gpu.use}`,
  ];
  return element(
    "div.entry", {},
    element(
      "h3", {},
      `GPU ${gpu.device} `,
      element("span.muted", {}, [gpu.name, data.processes[gpu.process].name].filter(Boolean).join(" · ")),
    ),
    element("p.help", {}, notes.filter(Boolean).join("; ")),
    span > 0 && element(
      "div.bar",
      { "aria-hidden": true },
      parts.map(([, time, color]) => element("span", { style: `flex: ${time / span}; background: ${color}` })),
    ),
    element("ul.legend", {}, parts.map(([name, time, color]) =>
      element(
        "li", { title: timeText(time), "data-part": name, "data-value": time },
        swatch(color), `${name} `, element("b", {}, percentText(time, span)),
      ))),
    gpu.isWhole && causeList("Idle because of", data.idleCauses.filter(({ owner }) => owner === gpu.id), span / 100, (time) =>
      percentText(time, span)),
  );
}

const ownerText = (process) => data.processes.length > 1 && element("b", {}, `${data.processes[process].name}: `);

function loopEntry({ id, process, count, rows, median, isSampled, whyNone }) {
  if (!count) return element("p.entry", {}, ownerText(process), whyNone[0].toUpperCase() + whyNone.slice(1));
  const times = data.steps.duration.slice(rows.first, rows.end).sort();
  const slow = data.steps.isSlow.subarray(rows.first, rows.end).filter(Boolean).length;
  const spread = `from ${timeText(times[0])} to ${timeText(times.at(-1))}`;
  const text = `${counted(count, "step")}, median ${timeText(median)}, ${spread}`;
  return element(
    "div.entry", {},
    element("p", {}, ownerText(process), text, isSampled && ", as sampled", slow && `; ${countText(slow)} slow`),
    causeList("A slow step has more of", data.stepExcess.filter(({ owner }) => owner === id), 1, (time) =>
      `+${timeText(time)}`),
  );
}

function phaseEntry(process) {
  const phases = data.phases.filter((phase) => phase.process === process).sort((a, b) => b.time - a.time);
  const whole = phases.reduce((sum, { time }) => sum + time, 0);
  return element(
    "div.entry", {},
    ownerText(process),
    element("ul.legend", {}, phases.filter(({ time }) => time >= whole / 100).map(({ name, time }) =>
      element("li", { "data-phase": name, "data-value": time }, `${name} `, element("b", {}, percentText(time, whole))))),
  );
}

function showDiagnosis() {
  const show = (id, entries) => {
    fill(byId(id), entries);
    byId(id).parentNode.hidden = !entries.length;
  };
  fill(byId("findings"), data.findings.map(findingItem));
  byId("no-findings").hidden = data.findings.length > 0;
  watch(["theme"], () => show("gpus", data.gpus.map(gpuEntry)));
  show("steps", data.loops.filter(({ count, whyNone }) => count || whyNone).map(loopEntry));
  show("phases", [...new Set(data.phases.map(({ process }) => process))].slice(0, MOST_LOOPS).map(phaseEntry));
  show(
    "compiles",
    data.compiles.map(({ process, time, phases }) =>
      element("p.entry", {}, ownerText(process), `${timeText(time)}: ${phases}`)),
  );
}
