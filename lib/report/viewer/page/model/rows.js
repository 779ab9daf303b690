// Groups weights into the rows of a table, as `gpuprof report --by` does.

const newRow = (fields) => ({ self: 0, total: 0, events: 0, bytes: 0, ...fields });

function addSelf(row, cell) {
  row.self += cell.value;
  row.events += cell.events ?? 0;
  row.bytes += cell.bytes ?? 0;
}

// `keyOf` gives the frame that a frame counts as, or -1. `owners` gives each stack's caller that gets its self value.
// `leftOut` gives the stacks whose top frame counts towards no total.
function byFrame({ keyOf, owners, leftOut, textColumn = "text", none }) {
  const prepare = memoized(() => {
    const keys = Int32Array.from(data.frames.kind, (_, frame) => keyOf(frame));
    const { caller, frame } = data.stacks;
    const isLeftOut = leftOut?.();
    const keyAt = (stack) => (stack && !isLeftOut?.[stack] ? keys[frame[stack]] : -1);
    // Recursion counts once, at its outermost frame.
    const counting = frame.map((_, stack) => {
      const key = keyAt(stack);
      for (let at = caller[stack]; at && key >= 0; at = caller[at]) if (keyAt(at) === key) return -1;
      return key;
    });
    return { keys, counting, owner: owners?.() ?? innermost(data.stacks, (each) => keys[each] >= 0) };
  });

  return (weights) => {
    const { keys, counting, owner } = prepare();
    const rows = new Map();
    const rowOf = (frame) => {
      if (!rows.has(frame)) {
        rows.set(frame, newRow(frame < 0 ? { text: none } : { frame, text: data.frames[textColumn][frame] }));
      }
      return rows.get(frame);
    };
    inclusive(data.stacks, weights.byStack).forEach((value, stack) => {
      if (value && counting[stack] >= 0) rowOf(counting[stack]).total += value;
    });
    for (const cell of weights.cells) {
      const stack = owner[cell.stack];
      const row = rowOf(stack ? keys[data.stacks.frame[stack]] : -1);
      addSelf(row, cell);
      if (!stack) row.total += cell.value;
    }
    return [...rows.values()];
  };
}

function byThread(weights) {
  const rows = new Map();
  for (const cell of weights.cells) {
    if (!rows.has(cell.thread)) {
      rows.set(
        cell.thread, newRow({ text: cell.thread < 0 ? "[several threads]" : threadText(cell.thread), activities: {} }),
      );
    }
    const row = rows.get(cell.thread);
    addSelf(row, cell);
    row.total = row.self;
    if (cell.state) row.activities[cell.state.activity] = (row.activities[cell.state.activity] ?? 0) + cell.value;
  }
  return [...rows.values()];
}

const lineKey = (frame) => (isLineFrame(frame) ? frame : -1);
const functionKey = (frame) => (isModuleFrame(frame) ? -1 : REDUCTIONS.functions(frame));
const keyOfKind = (kind) => (frame) => (data.frames.kind[frame] === kind ? frame : -1);
const byOwnLine = byFrame({ keyOf: lineKey, owners: ownLines, none: "[no Python frames]" });

// One with `needs` is offered only if the capture has a frame of that kind.
const GROUPINGS = [
  {
    id: "own",
    title: "Your lines",
    needs: "own",
    rows: (weights) => byOwnLine(weights).filter((row) => row.self || isOwnFrame(row.frame)),
  },
  { id: "line", title: "Lines", rows: byFrame({ keyOf: lineKey, none: "[no Python frames]" }) },
  { id: "function", title: "Functions", rows: byFrame({ keyOf: functionKey, textColumn: "functionText" }) },
  {
    id: "op",
    title: "Operators",
    needs: "operator",
    rows: byFrame({
      keyOf: (frame) => (isOperatorFrame(frame) || data.frames.kind[frame] === "nvtx" ? frame : -1),
      owners: () => innermost(data.stacks, isOperatorFrame),
      leftOut: forwardOperators,
      none: "[no operator]",
    }),
  },
  {
    id: "kernel",
    title: "Kernels",
    needs: "gpu",
    metric: "gpu",
    isFlat: true,
    rows: byFrame({ keyOf: keyOfKind("gpu") }),
  },
  { id: "thread", title: "Threads", isFlat: true, rows: byThread },
];
