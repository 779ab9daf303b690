// Replays the changes of a memory pool.

// The bytes allocated after each change of any pool, by its row in data.changes.
const memoryLevels = memoized(() => {
  const levels = new Float64Array(data.changes.bytes.length);
  for (const pool of data.pools) {
    let level = pool.oldBytes;
    for (let row = pool.rows.first; row < pool.rows.end; row++) levels[row] = level += data.changes.bytes[row];
  }
  return levels;
});

// The row of the pool's first change at `time` or later.
const changeAt = (pool, time) => firstAbove(data.changes.time, time - 0.5, pool.rows.first, pool.rows.end);

const levelBefore = (pool, row) => (row > pool.rows.first ? memoryLevels()[row - 1] : pool.oldBytes);

// Of the moments before each row from `first` to `last`, the first at which the most is allocated.
function highestBefore(pool, first, last) {
  const levels = memoryLevels();
  let highest = first;
  let most = levelBefore(pool, first);
  for (let row = first; row < last; row++) {
    if (levels[row] > most) [highest, most] = [row + 1, levels[row]];
  }
  return highest;
}

// Bytes by stack: those allocated in the range, live at its end, or live at its highest point.
function bytesInRange(pool, metric, range) {
  const { bytes, stack } = data.changes;
  const sums = new Float64Array(data.stacks.caller.length);
  const first = changeAt(pool, range.from);
  const end = changeAt(pool, range.to);
  if (metric === "alloc") {
    for (let row = first; row < end; row++) sums[stack[row]] += Math.max(0, bytes[row]);
    return sums;
  }
  for (const old of pool.old) sums[old.stack] += old.bytes;
  const until = metric === "live" ? end : highestBefore(pool, first, end);
  for (let row = pool.rows.first; row < until; row++) sums[stack[row]] += bytes[row];
  return sums;
}

// Changes name no thread. This gives each stack's, or -1 if several allocated from it.
const allocatingThreads = memoized((pool) => {
  const threads = new Map();
  data.sites.stack.forEach((stack, site) => {
    if (data.sites.pool[site] !== pool.id) return;
    const thread = data.sites.thread[site];
    threads.set(stack, (threads.get(stack) ?? thread) === thread ? thread : -1);
  });
  return threads;
});

const MOST_MEMORY_LINES = 8;

// The user's lines that held the most, as {text, most}, steadiest first; `of` maps a stack to its index among them.
const memoryLines = memoized((pool) => {
  const { bytes, stack, time } = data.changes;
  const frameOf = ownLines().map((line, at) => data.stacks.frame[line || at]);
  const tally = (keyOf) => {
    const tallies = new Map();
    const add = (at, change, when) => {
      const key = keyOf[at];
      let entry = tallies.get(key);
      if (!entry) tallies.set(key, (entry = { key, held: 0, most: 0, area: 0 }));
      entry.most = Math.max(entry.most, (entry.held += change));
      entry.area += change * (time[pool.rows.end - 1] - when);
    };
    for (const old of pool.old) add(old.stack, old.bytes, time[pool.rows.first]);
    for (let row = pool.rows.first; row < pool.rows.end; row++) add(stack[row], bytes[row], time[row]);
    return [...tallies.values()].filter(({ most }) => most > 0);
  };

  const largest = tally(frameOf).sort((a, b) => b.most - a.most).slice(0, MOST_MEMORY_LINES);
  const frames = largest.sort((a, b) => b.area / b.most - a.area / a.most).map(({ key }) => key);
  const of = frameOf.map((frame) => (frames.includes(frame) ? frames.indexOf(frame) : frames.length));
  const lines = tally(of).sort((a, b) => a.key - b.key).map(({ key, most }) => ({
    text: key < frames.length ? data.frames.text[frames[key]] : "Other lines",
    isKnown: key < frames.length && (data.frames.kind[frames[key]] !== "marker" || isOwnerFrame(frames[key])),
    most,
  }));
  return { lines, of };
});
