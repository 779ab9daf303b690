// Questions about threads.

const QUIET_SHARE = 0.01;

const isMainThread = ({ tid, process }) => tid === data.processes[process].pid;

function threadText(id) {
  const { name, tid, process } = data.threads[id];
  return data.processes.length > 1 ? `${name} (${tid}, ${data.processes[process].name})` : `${name} (${tid})`;
}

// The main threads, and those that did more than wait. Thread pools would crowd them out.
const busyThreads = memoized(() => {
  const balance = new Float64Array(data.threads.length);
  data.cells.time.forEach((time, cell) => {
    const waits = ["blocked", "stopped"].includes(data.states[data.cells.state[cell]].activity);
    balance[data.cells.thread[cell]] += time * (waits ? -QUIET_SHARE : 1);
  });
  const withEvents = new Set([...data.eventCells.thread, ...data.sites.thread]);
  const isBusy = (thread) => isMainThread(thread) || withEvents.has(thread.id) || (balance[thread.id] > 0 && !thread.isAgent);
  const selected = data.threads.filter((thread) => thread.selected);
  const busy = selected.filter(isBusy);
  return new Set((busy.length && !data.job.hasThreadFilter ? busy : selected).map(({ id }) => id));
});

// Whether the user has left out threads that do something.
const hasChosenThreads = () => state.threads !== null && state.threads !== busyThreads();
