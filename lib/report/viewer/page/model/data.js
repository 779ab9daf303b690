// Reads the tables that table.h writes, and puts their times on one clock.

// data.TABLE.COLUMN[row]; the small tables become arrays of objects instead.
const data = {};
const SMALL_TABLES = [
  "phases", "sourceFiles",
  "job", "captures", "processes", "threads", "states", "types", "tracks", "pools", "oldMemory", "failures",
  "findings", "gpus", "idleCauses", "loops", "stepExcess", "compiles", "warnings", "quality",
  "ranks", "rankDifferences", "collectiveTracks", "collectiveCells", "stepCounters", "alarms",
];
const Source = { GPU: 0, CALL: 1, RANGE: 2 };

async function inflate(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Zigzag varints. They exceed 32 bits, so this multiplies rather than shifts.
function decodeNumbers(bytes, ArrayType, deltas) {
  let count = 0;
  for (let at = 0; at < bytes.length; at++) if (bytes[at] < 128) count++;
  const values = new ArrayType(count);
  for (let row = 0, at = 0, previous = 0; row < count; row++) {
    let byte = bytes[at++];
    const negative = byte & 1;
    let value = (byte & 127) >> 1;
    for (let scale = 64; byte >= 128; scale *= 128) {
      byte = bytes[at++];
      value += (byte & 127) * scale;
    }
    values[row] = previous = (negative ? -value - 1 : value) + (deltas ? previous : 0);
  }
  return values;
}

async function readColumn(block) {
  const { table, column, type, deltas } = block.dataset;
  const bytes = await inflate(block.textContent);
  block.remove();
  (data[table] ??= {})[column] = type === "text"
    ? new TextDecoder().decode(bytes).split("\n").slice(0, -1)
    : decodeNumbers(bytes, type === "int32" ? Int32Array : Float64Array, deltas !== undefined);
}

function toObjects(table) {
  const columns = Object.entries(table);
  return Array.from(columns[0][1], (_, id) => ({
    id,
    ...Object.fromEntries(columns.map(([name, values]) => [name, values[id]])),
  }));
}

// Each owner has the next `owner[count]` rows of a table. This notes them as `owner.rows`.
function divideRows(owners, count) {
  let first = 0;
  for (const owner of owners) owner.rows = { first, end: (first += owner[count]) };
}

function shift(times, { first, end }, offset) {
  for (let row = first; row < end; row++) times[row] += offset;
}

const offsetOf = (process) => data.captures[data.processes[process].capture]?.offset ?? 0;

function placeSpans() {
  const { start, cell } = data.spans;
  for (const thread of data.threads) thread.spans = 0;
  for (let row = 0; row < cell.length; row++) data.threads[data.cells.thread[cell[row]]].spans++;
  divideRows(data.threads, "spans");
  for (const thread of data.threads) shift(start, thread.rows, offsetOf(thread.process));
}

function findBounds() {
  let from = Infinity;
  let to = -Infinity;
  const { spans, events, changes } = data;
  for (const { start, duration } of [spans, events, { start: changes.time }]) {
    for (let row = 0; row < start.length; row++) {
      from = Math.min(from, start[row]);
      to = Math.max(to, start[row] + (duration ? duration[row] : 0));
    }
  }
  return from <= to ? { from, to: Math.max(to, from + 1) } : null;
}

async function readData() {
  await Promise.all(Array.from(document.querySelectorAll("script[data-table]"), readColumn));
  for (const name of SMALL_TABLES) data[name] = toObjects(data[name]);
  [data.job] = data.job;

  divideRows(data.captures, "ticks");
  divideRows(data.tracks, "count");
  divideRows(data.collectiveTracks, "count");
  divideRows(data.pools, "changes");
  divideRows(data.loops, "count");
  divideRows(data.sourceFiles, "count");
  for (const loop of data.loops) shift(data.steps.start, loop.rows, offsetOf(loop.process));
  divideRows(data.stepCounters, "count");
  for (const { rows, process } of data.stepCounters) shift(data.stepPeriods.start, rows, offsetOf(process));
  for (const alarm of data.alarms) for (const end of ["from", "to"]) alarm[end] += offsetOf(alarm.process);
  for (const capture of data.captures) shift(data.ticks.time, capture.rows, capture.offset);
  for (const track of data.tracks) shift(data.events.start, track.rows, offsetOf(track.process));
  for (const track of data.collectiveTracks) shift(data.collectives.start, track.rows, offsetOf(track.process));
  for (const pool of data.pools) shift(data.changes.time, pool.rows, offsetOf(pool.process));
  for (const pool of data.pools) {
    pool.old = data.oldMemory.filter((old) => old.pool === pool.id);
    pool.oldBytes = pool.old.reduce((total, { bytes }) => total + bytes, 0);
  }
  for (const failure of data.failures) failure.time += offsetOf(data.pools[failure.pool].process);
  placeSpans();
  data.bounds = findBounds(); // Null for a snapshot, which has no timeline.
}

// The first index in [first, end) whose value is above `limit`, in sorted values.
function firstAbove(values, limit, first = 0, end = values.length) {
  while (first < end) {
    const middle = (first + end) >>> 1;
    if (values[middle] > limit) end = middle;
    else first = middle + 1;
  }
  return first;
}

// The result for each argument is worked out once.
function memoized(compute) {
  const results = new Map();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key);
  };
}
