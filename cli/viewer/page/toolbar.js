// The controls that apply to the whole page.

function setUpTheme() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const choose = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").setAttribute("aria-pressed", dark);
    update({ theme: document.documentElement.dataset.theme });
  };
  preference.onchange = () => choose(preference.matches);
  byId("theme").onclick = () => choose(!isDark());
  choose(preference.matches);
}

function setUpMetrics() {
  const metrics = availableMetrics();
  const choice = byId("metric");
  fill(choice, metrics.map(({ name, poolName, title }) => element("option", { value: poolName ? `${name} ${poolName}` : name }, title)));
  choice.selectedIndex = Math.max(0, metrics.findIndex(({ name, poolName = data.job.pool }) => name === data.job.metric && poolName === data.job.pool));
  choice.onchange = () => update({ metric: metrics[choice.selectedIndex] });
  choice.onchange();
}

function setUpThreads() {
  const choice = byId("threads");
  const sets = [];
  const option = (text, threads) => element("option", { value: sets.push(threads && new Set(threads.map(({ id }) => id))) - 1 }, shortened(text, 80));
  const selected = data.threads.filter((thread) => thread.selected);
  const byProcess = new Map();
  for (const thread of selected) (byProcess.get(thread.process) ?? byProcess.set(thread.process, []).get(thread.process)).push(thread);
  fill(choice, [
    option(selected.length === 1 ? "All" : `All ${countText(selected.length)}`, null),
    ...Array.from(byProcess, ([process, threads]) => {
      const { name, role } = data.processes[process];
      const whole = byProcess.size > 1 && threads.length > 1 && option(`All of ${name}`, threads);
      const label = role && role !== "rank" ? `${name}, ${role}` : name;
      return element("optgroup", { label }, whole, threads.map((thread) => option(`${thread.name} (${thread.tid})`, [thread])));
    }),
  ]);
  choice.onchange = () => update({ threads: sets[choice.value] });
  watch(["threads"], () => (choice.value = sets.indexOf(state.threads)));
}

function setUpRange() {
  const fields = { from: byId("from"), to: byId("to") };
  byId("range-controls").hidden = !data.bounds;
  const readFields = () => {
    // A range leaves out its end, so one that is open must reach past the last event.
    const from = fields.from.value ? Math.round(fields.from.valueAsNumber * SECOND) : data.bounds.from;
    const to = fields.to.value ? Math.round(fields.to.valueAsNumber * SECOND) : data.bounds.to + 1;
    fields.to.setCustomValidity(to > from ? "" : "The end must come after the start.");
    if (to > from) update({ range: fields.from.value || fields.to.value ? { from, to, isTyped: true } : null });
    else if (document.activeElement === fields.to) fields.to.reportValidity();
  };
  fields.from.onchange = fields.to.onchange = readFields;
  byId("clear-range").onclick = () => update({ range: null });
  watch(["range"], () => {
    const { range } = state;
    byId("clear-range").disabled = !range;
    if (range?.isTyped) return;
    for (const [end, field] of Object.entries(fields)) field.value = range ? secondsText(range[end], (range.to - range.from) / 1000) : "";
  });
}

function searchFor(text) {
  if (byId("search").value !== text) byId("search").value = text;
  update({ search: text.trim().toLowerCase() });
}

function setUpToolbar() {
  setUpMetrics();
  setUpThreads();
  setUpRange();
  byId("search").oninput = (event) => searchFor(event.target.value);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    byId("search").select();
    byId("search").focus();
  });
}
