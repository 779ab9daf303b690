// Which tracks the timeline has, and what their items mean.
//
// A track is a label and rows. A row has a `height` and a `lane()`, and for each item of that lane a `color`, a `text`,
// perhaps a `stack`, and `facts`.

const ROW_HEIGHT = 18;
const STATE_HEIGHT = 7;
const ACTIVITIES = { running: "running", gil_wait: "waiting for the GIL", blocked: "blocked", stopped: "stopped" };

const topText = (stack) => data.frames.text[data.stacks.frame[stack]];
const eventType = (event) => data.types[data.eventCells.type[data.events.cell[event]]];
const eventStack = (event) => data.eventCells.stack[data.events.cell[event]];
const eventThread = (event) => data.eventCells.thread[data.events.cell[event]];
const rowsOfLanes = (lanes, row) => lanes.map((lane) => ({ height: ROW_HEIGHT, lane: () => lane, ...row }));

function eventColor(event) {
  const { kind } = eventType(event);
  return ["kernel", "range"].includes(kind) ? frameColor(data.stacks.frame[eventStack(event)]) : fillColor(kind);
}

function eventFacts(event) {
  const { source, grid, block, graph } = eventType(event);
  const { count, bytes } = data.eventCells;
  const cell = data.events.cell[event];
  const caveat = count[cell] > 1 ? `, as the mean of ${countText(count[cell])} from this stack` : "";
  return {
    [source === Source.GPU ? "Launched by" : "Thread"]: threadText(eventThread(event)),
    "Grid, block": grid && `${grid}, ${block}`,
    "CUDA graph": graph && String(graph),
    Size: bytes[cell] && bytesText(bytes[cell] / count[cell]) + caveat,
  };
}

function eventTrack(source, label, note) {
  const rows = memoized(() => {
    const lanes = packLanes(data.events, source.rows);
    const text = (event) => topText(eventStack(event));
    return rowsOfLanes(lanes, { holdsEvents: true, color: eventColor, text, stack: eventStack, facts: eventFacts });
  });
  const thread = source.source === Source.GPU ? undefined : source.thread;
  return { label, note, source, thread, isInner: thread !== undefined, rows };
}

// `stackOf` maps a cell to the stack whose top the row shows, or to 0.
function stackRow(thread, stackOf) {
  return {
    height: ROW_HEIGHT,
    lane: memoized(() => spanLane(thread, (cell) => stackOf(data.cells.stack[cell]) || -1)),
    color: (stack) => frameColor(data.stacks.frame[stack]),
    text: topText,
    stack: (stack) => stack,
    facts: () => ({ Thread: threadText(thread.id) }),
  };
}

// One stack for all those that read the same, so that a native function is not split by line.
const canonicalStacks = memoized(() => {
  const { of } = reducedTree("lines");
  const first = new Map();
  return of.map((reduced, stack) => first.get(reduced) ?? first.set(reduced, stack).get(reduced));
});

// Folded, a thread shows the user's line and the operator or function under it.
const summaryStacks = memoized(() => {
  const operators = innermost(data.stacks, (frame) => data.frames.kind[frame] === "operator");
  const functions = innermost(data.stacks, (frame) =>
    !["marker", "module"].includes(data.frames.kind[frame]) || isGcFrame(frame));
  const outermost = new Int32Array(operators.length);
  for (let stack = 1; stack < outermost.length; stack++) {
    const tells = ["operator", "nvtx"].includes(data.frames.kind[data.stacks.frame[stack]]);
    outermost[stack] = outermost[data.stacks.caller[stack]] || (tells ? stack : 0);
  }
  const outer = ownLines().map((line, stack) => line || outermost[stack] || functions[stack] || stack);
  const inner = outer.map((line, stack) => [operators[stack], functions[stack]].find((each) => each > line) ?? 0);
  return [outer, inner].map((stacks) => stacks.map((stack) => canonicalStacks()[stack]));
});

function threadTrack(thread) {
  const stateRow = {
    height: STATE_HEIGHT,
    lane: memoized(() => spanLane(thread, (cell) => data.cells.state[cell])),
    color: (id) => stateColor(data.states[id].activity),
    text: (id) => data.states[id].text,
    facts: () => ({ Thread: threadText(thread.id) }),
  };
  const isTrace = data.captures[data.processes[thread.process].capture]?.isTrace;
  const rows = memoized((isOpen) => {
    if (!thread.spans) return [];
    const states = isTrace ? [] : [stateRow];
    if (!isOpen) {
      const summary = summaryStacks().map((stacks) => stackRow(thread, (stack) => stacks[stack]));
      return [...states, ...summary.filter((row) => row.lane().length)];
    }
    const { depth, of } = reducedTree("lines");
    const deepest = data.spans.cell.subarray(thread.rows.first, thread.rows.end)
      .reduce((most, cell) => Math.max(most, depth[of[data.cells.stack[cell]]]), 0);
    const atDepth = (wanted) => (stack) => {
      while (depth[of[stack]] > wanted) stack = data.stacks.caller[stack];
      return depth[of[stack]] === wanted ? canonicalStacks()[stack] : 0;
    };
    return [...states, ...Array.from({ length: deepest }, (_, i) => stackRow(thread, atDepth(i + 1)))];
  });
  const note = !thread.tid || thread.name.endsWith(` ${thread.tid}`) ? "" : String(thread.tid);
  return { label: thread.name, note, thread: thread.id, isOpen: thread.spans ? false : undefined, rows };
}

function gilTrack(threads) {
  const holds = (cell) => data.states[data.cells.state[cell]].holdsGil;
  const rows = memoized(() => rowsOfLanes(sharedLanes(threads, holds, (cell) => data.cells.thread[cell]), {
    color: (id) => seriesColor(threads.indexOf(data.threads[id])),
    text: (id) => data.threads[id].name,
    facts: (id) => ({ "Holds the GIL": threadText(id) }),
  }));
  return { label: "GIL holder", rows };
}

const collectingStacks = memoized(() => innermost(data.stacks, isGcFrame));

function gcTrack(threads) {
  const stackOf = (cell) => collectingStacks()[data.cells.stack[cell]];
  const rows = memoized(() => rowsOfLanes(sharedLanes(threads, stackOf, stackOf), {
    color: () => fillColor("gc"),
    text: () => "collecting",
    stack: (stack) => stack,
    facts: () => ({}),
  }));
  return { label: "Garbage collection", rows };
}

function stepTrack({ rows: { first, end }, median, isSampled }) {
  const { duration, isSlow } = data.steps;
  const rows = memoized(() => rowsOfLanes(packLanes(data.steps, { first, end }), {
    color: (step) => fillColor(isSlow[step] ? "slowStep" : "step"),
    text: (step) => `${isSlow[step] ? "Slow step" : "Step"} ${step - first + 1} (${timeText(duration[step])})`,
    facts: () => ({ Median: timeText(median), Precision: isSampled && "about one sampling period" }),
  }));
  return { label: "Steps", rows };
}

function tracksOfProcess(process, threads, sources) {
  const ofThreads = threads.flatMap((thread) => {
    const own = sources.filter((source) => source.source !== Source.GPU && source.thread === thread.id).reverse();
    if (!thread.spans && !own.length) return [];
    return [
      { ...threadTrack(thread), isQuiet: !busyThreads().has(thread.id) },
      ...own.map((source) => eventTrack(source, source.source === Source.CALL ? "CUDA calls" : "Ranges")),
    ];
  });
  const streams = sources.filter(({ source }) => source === Source.GPU)
    .map((source) => eventTrack(source, `GPU ${source.device}`, `stream ${source.stream}`));
  const steps = data.loops.filter((loop) => loop.process === process.id).map(stepTrack);
  // A worker's only thread competes with none for the GIL.
  const isAlone = threads.filter(({ id }) => busyThreads().has(id)).length === 1;
  const gil = process.role === "DataLoader worker" && isAlone ? [] : [gilTrack(threads)];
  const shared = [...steps, ...gil, gcTrack(threads)].filter((track) => track.rows().length);
  // The streams follow the first thread, so that many threads cannot push them out of sight.
  const isFirst = (track) => track.thread === ofThreads[0].thread;
  return [...shared, ...ofThreads.filter(isFirst), ...streams, ...ofThreads.filter((track) => !isFirst(track))];
}

const MOST_OPEN_PROCESSES = 8;

function timelineGroups() {
  const sources = data.processes.map(() => []);
  for (const source of data.tracks) if (source.count) sources[source.process].push(source);
  return processesInOrder()
    .filter(({ process, threads }) => sources[process.id].length || threads.some((thread) => thread.spans))
    .map(({ process, threads }, index) => ({
      process,
      threads,
      isOpen: index < MOST_OPEN_PROCESSES,
      showsQuiet: false,
      tracks: memoized(() => tracksOfProcess(process, threads, sources[process.id])),
    }));
}

// A kernel's launch call, or the work that a call launched.
function relatedEvents(event) {
  const { correlation } = data.events;
  const { process } = data.threads[eventThread(event)];
  const wanted = { [Source.GPU]: Source.CALL, [Source.CALL]: Source.GPU }[eventType(event).source];
  const related = [];
  for (const source of data.tracks) {
    if (!correlation[event] || source.process !== process || source.source !== wanted) continue;
    for (let row = source.rows.first; row < source.rows.end; row++) {
      if (correlation[row] === correlation[event]) related.push({ source, event: row });
    }
  }
  return related.sort((a, b) => data.events.start[a.event] - data.events.start[b.event]);
}
