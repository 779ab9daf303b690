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

// Or another, if the capture lacks it. A snapshot is about its bytes, and not its one sample.
function chooseMetric(wanted) {
  const metrics = availableMetrics();
  const found = metrics.find(({ name, poolName = data.job.pool }) => name === wanted && poolName === data.job.pool);
  update({ metric: found ?? metrics.find(({ name }) => name !== "samples") ?? metrics[0] });
}

function setUpMetrics() {
  const metrics = availableMetrics();
  const choice = byId("metric");
  fill(
    choice,
    metrics.map(({ name, poolName, title }) =>
      element("option", { value: poolName ? `${name} ${poolName}` : name }, title)),
  );
  choice.onchange = () => update({ metric: metrics[choice.selectedIndex] });
  chooseMetric(data.job.metric);
  watch(["metric"], () => (choice.selectedIndex = metrics.indexOf(state.metric)));
}

function setUpThreads() {
  const choice = byId("threads");
  const sets = [];
  const option = (text, ids) => element("option", { value: sets.push(ids) - 1 }, shortened(text, 80));
  const idsOf = (threads) => new Set(threads.map(({ id }) => id));
  const selected = data.threads.filter((thread) => thread.selected);
  const busy = busyThreads();
  fill(choice, [
    busy.size < selected.length && option(
      `Main and busy: ${countText(busy.size)} of ${countText(selected.length)}`, busy,
    ),
    option(selected.length === 1 ? "All" : `All ${countText(selected.length)}`, null),
    ...processesInOrder().map(({ process: { name, role }, threads }, _, all) => {
      const ofProcess = threadsOf(threads[0].process);
      const whole = all.length > 1 && threads.length > 1 && option(`All of ${name}`, ofProcess);
      const label = role && role !== "rank" ? `${name}, ${role}` : name;
      const single = (thread) => option(`${thread.name} (${thread.tid})`, threads.length > 1 ? idsOf([thread]) : ofProcess);
      return element("optgroup", { label }, whole, threads.map(single));
    }),
  ]);
  choice.onchange = () => update({ threads: sets[choice.value] });
  choice.onchange();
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
    for (const [end, field] of Object.entries(fields)) {
      field.value = range ? secondsText(range[end], (range.to - range.from) / 1000) : "";
    }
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
