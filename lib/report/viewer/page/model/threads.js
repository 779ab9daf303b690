// Questions about threads and processes.

// A thread is busy if it runs for a twentieth of its time, or waits for the GIL for a quarter.
const BUSY_WEIGHTS = { running: 20, unknown: 20, gil_wait: 4, blocked: 0, stopped: 0 };

const isMainThread = ({ tid, process }) => tid === data.processes[process].pid;

// Those in view, each with its threads in view. Ranks come in order, each before its workers, and launchers last.
const processesInOrder = memoized(() => {
  const all = data.processes.map((process) => ({ process, threads: [] }));
  for (const thread of data.threads) if (thread.selected) all[thread.process].threads.push(thread);
  for (const { threads } of all) threads.sort((a, b) => isMainThread(b) - isMainThread(a));
  const place = ({ process: { rank, role } }) =>
    role === "launcher" ? Number.MAX_VALUE : (rank < 0 ? 2 ** 31 : rank) + (role === "DataLoader worker" ? 0.5 : 0);
  return all.filter(({ threads }) => threads.length).sort((a, b) => place(a) - place(b));
});

function threadText(id) {
  const { name, tid, process } = data.threads[id];
  return data.processes.length > 1 ? `${name} (${tid}, ${data.processes[process].name})` : `${name} (${tid})`;
}

// The main threads, and those that did more than wait. Thread pools would crowd them out.
const busyThreads = memoized(() => {
  const balance = new Float64Array(data.threads.length);
  data.cells.time.forEach((time, cell) => {
    balance[data.cells.thread[cell]] += time * (BUSY_WEIGHTS[data.states[data.cells.state[cell]].activity] - 1);
  });
  // Any thread allocates a little on the host.
  const allocating = data.sites.thread.filter((_, site) => data.pools[data.sites.pool[site]].name !== "host");
  const withEvents = new Set([...data.eventCells.thread, ...allocating]);
  const isBusy = (thread) => isMainThread(thread) || withEvents.has(thread.id) ||
    (balance[thread.id] > 0 && !thread.isAgent);
  const selected = data.threads.filter((thread) => thread.selected);
  const busy = selected.filter(isBusy);
  return new Set((busy.length && !data.job.hasThreadFilter ? busy : selected).map(({ id }) => id));
});

// What the page opens with.
const defaultThreads = () => (busyThreads().size < data.threads.filter(({ selected }) => selected).length ? busyThreads() : null);

// Always the same Set, by which the choice of threads is known.
const threadsOf = memoized((process) => new Set(data.threads.filter((thread) => thread.selected && thread.process === process).map(({ id }) => id)));

// Whether the user has left out threads that do something.
const hasChosenThreads = () => state.threads !== null && state.threads !== busyThreads();
