// What the user has chosen. The parts of the page talk to each other only through this.

const state = {
  theme: "light",
  metric: null,
  threads: null, // A Set of thread ids, or null for all.
  range: null, // {from, to}: it filters the flame graph and the tables.
  draft: null, // The range while it is being dragged.
  viewport: null, // {from, to}: the time that the timeline and the memory chart show.
  search: "", // In lower case.
};

const watchers = [];

function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
}

// Calls `react` now, and whenever one of these keys is set.
function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

// A function whose result is kept for as long as these keys stay the same.
function derived(keys, compute) {
  let inputs = null;
  let result;
  return () => {
    if (!inputs || keys.some((key, i) => state[key] !== inputs[i])) {
      inputs = keys.map((key) => state[key]);
      result = compute();
    }
    return result;
  };
}
