// A lane is a sequence of items that do not overlap, so that any moment is a binary search away.

class Lane {
  start = [];
  end = [];
  item = [];
  busy = [0]; // The summed durations of the items before each.

  get length() {
    return this.item.length;
  }

  add(start, end, item) {
    this.start.push(start);
    this.end.push(end);
    this.item.push(item);
    this.busy.push(this.busy[this.busy.length - 1] + end - start);
  }

  // Lengthens the last item instead, if this one is the same and follows it at once.
  extend(start, end, item) {
    const last = this.length - 1;
    if (last < 0 || this.item[last] !== item || this.end[last] < start) return this.add(start, end, item);
    this.busy[last + 1] += end - this.end[last];
    this.end[last] = end;
  }

  // The index of the item closest to `time`, or -1 if it is further than `reach`.
  nearest(time, reach = Infinity) {
    const next = firstAbove(this.start, time);
    const before = next > 0 ? time - this.end[next - 1] : Infinity;
    const after = next < this.length ? this.start[next] - time : Infinity;
    if (!this.length || Math.min(before, after) > reach) return -1;
    return before <= after ? next - 1 : next;
  }
}

// Spreads rows of a table, in the order of their starts, over as few lanes as will hold them.
function packLanes({ start, duration }, { first, end }) {
  const lanes = [];
  for (let row = first; row < end; row++) {
    let index = 0;
    while (index < lanes.length && lanes[index].end.at(-1) > start[row]) index++;
    (lanes[index] ??= new Lane()).add(start[row], start[row] + duration[row], row);
  }
  return lanes;
}

// A thread's spans as runs of `itemOf(cell)`. Those for which it gives -1 are left out.
function spanLane(thread, itemOf) {
  const { start, duration, cell } = data.spans;
  const items = memoized(itemOf);
  const lane = new Lane();
  for (let row = thread.rows.first; row < thread.rows.end; row++) {
    const item = items(cell[row]);
    if (item >= 0) lane.extend(start[row], start[row] + duration[row], item);
  }
  return lane;
}

// The spans of several threads whose cells pass the test, as runs of `itemOf(cell)`.
function sharedLanes(threads, test, itemOf) {
  const runs = threads.flatMap((thread) => {
    const { start, end, item } = spanLane(thread, (cell) => (test(cell) ? itemOf(cell) : -1));
    return item.map((each, i) => ({ start: start[i], duration: end[i] - start[i], item: each }));
  }).sort((a, b) => a.start - b.start);
  const table = { start: runs.map((run) => run.start), duration: runs.map((run) => run.duration) };
  const lanes = packLanes(table, { first: 0, end: runs.length });
  for (const lane of lanes) lane.item = lane.item.map((run) => runs[run].item);
  return lanes;
}
