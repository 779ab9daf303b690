// Weighs stacks by a metric, as `gpuprof report` does.
//
// A metric's `weigh(range, add)` calls add({thread, stack, value, state, events, bytes}) for each of its cells.

function sampleMetric(name, title, counts) {
  const byCount = name === "samples";
  const weigh = (range, add) => {
    const { thread, stack, state: stateOf, samples, time } = data.cells;
    const values = range ? samplesInRange(range, byCount) : byCount ? samples : time;
    values.forEach((value, cell) => {
      const sampled = data.states[stateOf[cell]];
      if (value && counts(sampled)) add({ thread: thread[cell], stack: stack[cell], value, state: sampled });
    });
  };
  return { name, title, weigh, text: byCount ? countText : timeText };
}

function samplesInRange(range, byCount) {
  const { start, duration, cell } = data.spans;
  const values = new Float64Array(data.cells.stack.length);
  for (const thread of data.threads) {
    if (!thread.spans) continue;
    const ticks = data.captures[data.processes[thread.process].capture].rows;
    const ticksUntil = (time) => firstAbove(data.ticks.time, time, ticks.first, ticks.end);
    const { first, end } = thread.rows;
    const earliest = Math.max(first, firstAbove(start, range.from, first, end) - 1);
    for (let row = earliest; row < end && start[row] < range.to; row++) {
      const from = Math.max(start[row], range.from);
      const to = Math.min(start[row] + duration[row], range.to);
      if (to > from) values[cell[row]] += byCount ? ticksUntil(to) - ticksUntil(from) : to - from;
    }
  }
  return values;
}

function eventMetric(name, title, source) {
  const weigh = (range, add) => {
    const { thread, stack, type, count, bytes } = data.eventCells;
    const sums = range ? eventsInRange(range, source) : data.eventCells;
    sums.count.forEach((events, cell) => {
      if (!events || data.types[type[cell]].source !== source) return;
      // The size of each copy is not kept, so that of some of a cell's copies is unknown.
      const size = events === count[cell] || !bytes[cell] ? bytes[cell] : NaN;
      add({ thread: thread[cell], stack: stack[cell], value: sums.time[cell], events, bytes: size });
    });
  };
  return { name, title, weigh, text: timeText, countsEvents: true };
}

// An event counts where it starts.
function eventsInRange(range, source) {
  const { start, duration, cell } = data.events;
  const times = source === Source.RANGE ? timesOutsideInnerRanges() : duration;
  const size = data.eventCells.count.length;
  const sums = { count: new Float64Array(size), time: new Float64Array(size) };
  for (const track of data.tracks.filter((track) => track.source === source)) {
    const { first, end } = track.rows;
    for (let row = firstAbove(start, range.from - 0.5, first, end); row < end && start[row] < range.to; row++) {
      sums.count[cell[row]]++;
      sums.time[cell[row]] += times[row];
    }
  }
  return sums;
}

const timesOutsideInnerRanges = memoized(() => {
  const { start, duration, cell } = data.events;
  const stackOf = (row) => data.eventCells.stack[cell[row]];
  const times = duration.slice();
  for (const track of data.tracks.filter(({ source }) => source === Source.RANGE)) {
    const latest = new Map();
    for (let row = track.rows.first; row < track.rows.end; row++) {
      const outer = latest.get(data.stacks.caller[stackOf(row)]);
      if (start[row] < start[outer] + duration[outer]) times[outer] = Math.max(0, times[outer] - duration[row]);
      latest.set(stackOf(row), row);
    }
  }
  return times;
});

function memoryMetric(name, title, poolName) {
  const weigh = (range, add) => {
    const { pool, thread, stack } = data.sites;
    if (!range) {
      data.sites[name].forEach((value, site) => {
        if (value && data.pools[pool[site]].name === poolName) add({ thread: thread[site], stack: stack[site], value });
      });
      return;
    }
    for (const each of data.pools.filter((each) => each.name === poolName)) {
      bytesInRange(each, name, range).forEach((value, at) => {
        if (value) add({ thread: allocatingThreads(each).get(at) ?? -1, stack: at, value });
      });
    }
  };
  return { name, title: `${title} (${poolName === "host" ? "host, estimated" : poolName})`, poolName, weigh, text: bytesText };
}

// Those for which the capture has something.
const availableMetrics = memoized(() => {
  const pools = [...new Set(data.pools.map((pool) => pool.name))];
  const all = [
    sampleMetric("wall", "Wall time", () => true),
    sampleMetric("cpu", "CPU time", (sampled) => sampled.activity === "running"),
    sampleMetric("gil", "Time with the GIL", (sampled) => sampled.holdsGil),
    ...(data.ticks.time.length ? [sampleMetric("samples", "Samples", () => true)] : []),
    eventMetric("gpu", "GPU time", Source.GPU),
    eventMetric("api", "Time in CUDA calls", Source.CALL),
    eventMetric("nvtx", "Time in ranges", Source.RANGE),
    ...pools.flatMap((pool) => [
      memoryMetric("alloc", "Bytes allocated", pool),
      memoryMetric("live", "Bytes live at the end", pool),
      memoryMetric("peak", "Bytes at the peak", pool),
    ]),
  ];
  const available = all.filter((metric) => {
    let any = false;
    metric.weigh(null, ({ thread }) => (any ||= data.threads[thread].selected));
    return any;
  });
  return available.length ? available : all.slice(0, 1);
});

// The cells of the chosen threads in the chosen range, their total, and their values by stack.
function weightsOf(metric) {
  const weights = { metric, cells: [], total: 0, unassigned: 0, byStack: new Float64Array(data.stacks.caller.length) };
  const hasAllThreads = !hasChosenThreads() && !data.job.hasThreadFilter;
  metric.weigh(state.range, (cell) => {
    if (cell.thread < 0 && !hasAllThreads) {
      weights.unassigned += cell.value;
    } else if (cell.thread < 0 || (state.threads?.has(cell.thread) ?? data.threads[cell.thread].selected)) {
      weights.cells.push(cell);
      weights.total += cell.value;
      weights.byStack[cell.stack] += cell.value;
    }
  });
  return weights;
}

const WEIGHT_KEYS = ["metric", "threads", "range"];
const currentWeights = derived(WEIGHT_KEYS, () => weightsOf(state.metric));

function showTotal(target, { metric, total, unassigned }) {
  const within = state.range ? ` in the selected ${timeText(state.range.to - state.range.from)}` : "";
  const without = unassigned ? `, without ${metric.text(unassigned)} from stacks that several threads share` : "";
  target.textContent = `${metric.title}: ${metric.text(total)}${within}${without}`;
  target.dataset.value = total;
}
