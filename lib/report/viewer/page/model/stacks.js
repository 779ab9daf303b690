// Questions about frames and stacks. A tree is {caller, frame}; stack 0 is empty, and a caller's id is the lower.

const isOwnFrame = (frame) => data.frames.kind[frame] === "own";
const isPythonFrame = (frame) => isOwnFrame(frame) || data.frames.kind[frame] === "library";
const isModuleFrame = (frame) => data.frames.kind[frame] === "module";
const isOperatorFrame = (frame) => data.frames.kind[frame] === "operator";
const isMarker = (frame, name) => data.frames.kind[frame] === "marker" && data.frames.name[frame] === name;
const isGcFrame = (frame) => isMarker(frame, "[gc]");
const isOwnerFrame = (frame) =>
  ["[parameters]", "[gradients]", "[optimizer state]", "[buffers]"].some((name) => isMarker(frame, name));

// Whether it can be given self time in a table of lines.
function isLineFrame(frame) {
  const markers = ["[unsettled]", "[launch not seen]", "[unattributed]"];
  return isPythonFrame(frame) || isOwnerFrame(frame) || markers.some((name) => isMarker(frame, name));
}

// For each stack, the innermost of itself and its callers whose frame passes the test, or 0.
function innermost(tree, test) {
  const passes = Uint8Array.from(data.frames.kind, (_, frame) => test(frame));
  const found = new Int32Array(tree.caller.length);
  for (let stack = 1; stack < found.length; stack++) {
    found[stack] = passes[tree.frame[stack]] ? stack : found[tree.caller[stack]];
  }
  return found;
}

// For each stack, the line that it is charged to, as OwnLineChooser finds it.
const ownLines = memoized(() => {
  const { caller, frame } = data.stacks;
  const { relevance, runsLoop } = data.frames;
  const isLine = Uint8Array.from(relevance, (_, each) => isLineFrame(each));
  const found = new Int32Array(caller.length);
  for (let stack = 1; stack < found.length; stack++) {
    const [top, outer] = [frame[stack], found[caller[stack]]];
    const takesOver = isLine[top] && (!outer || runsLoop[top] || relevance[top] >= relevance[frame[outer]]);
    found[stack] = takesOver ? stack : outer;
  }
  return found;
});

// For each stack, whether its top is an operator in the forward stack of a node of backward.
function forwardOperators() {
  const { caller, frame } = data.stacks;
  const isForward = new Uint8Array(caller.length);
  for (let stack = 1; stack < caller.length; stack++) {
    isForward[stack] =
      isMarker(frame[stack], "[backward of]") || (isForward[caller[stack]] && !data.frames.evaluatesNode[frame[stack]]);
  }
  return isForward.map((forward, stack) => forward && isOperatorFrame(frame[stack]));
}

// Innermost first.
function framesOf(stack) {
  const frames = [];
  for (; stack; stack = data.stacks.caller[stack]) frames.push(data.stacks.frame[stack]);
  return frames;
}

// Each stack's value with those of all that it calls.
function inclusive(tree, self) {
  const total = self.slice();
  for (let stack = total.length - 1; stack > 0; stack--) total[tree.caller[stack]] += total[stack];
  return total;
}

// What a frame is shown as, or -1 to leave it out.
const REDUCTIONS = {
  lines: (frame) => (isPythonFrame(frame) ? frame : data.frames.function[frame]),
  functions: (frame) => data.frames.function[frame],
  own: (frame) => (["library", "native"].includes(data.frames.kind[frame]) ? -1 : frame),
};

// The tree in which stacks that then read the same are one. `of` maps the data's stacks to it.
function reduce(reduction, withModules) {
  const shown = Int32Array.from(data.frames.kind, (_, frame) =>
    (isModuleFrame(frame) && !withModules ? -1 : REDUCTIONS[reduction](frame)));
  const tree = { caller: [0], frame: [0], depth: [0], of: new Int32Array(data.stacks.caller.length) };
  const ids = new Map();
  for (let stack = 1; stack < tree.of.length; stack++) {
    const caller = tree.of[data.stacks.caller[stack]];
    const frame = shown[data.stacks.frame[stack]];
    const key = caller * shown.length + frame;
    if (frame >= 0 && !ids.has(key)) {
      ids.set(key, tree.caller.length);
      tree.caller.push(caller);
      tree.frame.push(frame);
      tree.depth.push(tree.depth[caller] + 1);
    }
    tree.of[stack] = frame < 0 ? caller : ids.get(key);
  }
  return tree;
}
const reducedTree = memoized((reduction) => reduce(reduction, false));
const reducedTreeWithModules = memoized((reduction) => reduce(reduction, true));

// The whole name or path, where the usual text has less.
function frameDetail(frame) {
  const { name, file, text } = data.frames;
  if (isPythonFrame(frame)) return file[frame];
  return text[frame].includes(name[frame]) ? "" : name[frame];
}

// For each frame, whether the search finds it. Null without a search.
const matchingFrames = derived(["search"], () => {
  if (!state.search) return null;
  const { text, name, file } = data.frames;
  return Uint8Array.from(text, (_, frame) =>
    `${text[frame]}\n${name[frame]}\n${file[frame]}`.toLowerCase().includes(state.search));
});

// For each of the data's stacks, nonzero if the search finds one of its frames.
const matchingStacks = derived(["search"], () => {
  const matches = matchingFrames();
  return matches && innermost(data.stacks, (frame) => matches[frame]);
});
