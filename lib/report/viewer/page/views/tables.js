// The sortable tables.

const FIRST_ROWS = 25;

// Each column has a `title`, a row's `value` to sort by, and its `cell`.
function columnsOf(grouping, { metric, total }, rows) {
  const share = (title, value) => ({
    title, value, style: "share",
    cell: (row) => element(
      "td.share",
      { style: `--share: ${percentText(value(row), total)}`, "data-value": value(row) },
      metric.text(value(row)),
      element("span.muted", {}, percentText(value(row), total)),
    ),
  });
  const number = (title, value, text) => ({
    title, value, style: "number",
    cell: (row) => element("td.number", { "data-value": value(row) }, value(row) ? text(value(row), row) : ""),
  });
  const name = {
    title: "Name", value: (row) => row.text, style: "name",
    cell: ({ text, frame }) => element(
      "td.code.clipped",
      { title: (frame >= 0 && frameDetail(frame)) || text },
      frame >= 0 && swatch(frameColor(frame)),
      text,
    ),
  };
  const activities = Object.keys(ACTIVITIES).filter((activity) => rows.some((row) => row.activities?.[activity]));
  const shareIn = (activity) => (row) => (row.activities[activity] ?? 0) / row.self;
  const activityTitles = { running: "Running", gil_wait: "GIL wait", blocked: "Blocked", stopped: "Stopped" };
  return [
    share("Self", (row) => row.self),
    !grouping.isFlat && share("Total", (row) => row.total),
    metric.countsEvents && number("Events", (row) => row.events, countText),
    grouping.id === "kernel" && number("Mean", (row) => row.self / row.events, timeText),
    grouping.id === "kernel" && rows.some((row) => row.bytes) && number("Bytes", (row) => row.bytes || 0, bytesText),
    ...activities.map((activity) =>
      number(activityTitles[activity], shareIn(activity), (part) => percentText(part, 1))),
    name,
  ].filter(Boolean);
}

function markOrder(table, { title, sign }) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.ariaSort = heading.textContent !== title ? null : sign > 0 ? "ascending" : "descending";
  }
}

class Tables {
  order = { title: "Self", sign: -1 };
  limit = FIRST_ROWS;

  constructor() {
    const kinds = new Set(data.frames.kind);
    this.groupings = GROUPINGS.filter(({ id, needs, metric }) => {
      if (id === "line") return kinds.has("own") || kinds.has("library");
      return (!needs || kinds.has(needs)) && (!metric || availableMetrics().some(({ name }) => name === metric));
    });
    [this.grouping] = this.groupings;
    fill(byId("tabs"), this.groupings.map((grouping) => element(
      "button",
      {
        id: `tab-${grouping.id}`,
        type: "button",
        role: "tab",
        "aria-controls": "table-panel",
        onclick: () => this.choose(grouping),
      },
      grouping.title,
    )));
    const step = (by) => this.choose(
      this.groupings.at((this.groupings.indexOf(this.grouping) + by) % this.groupings.length),
    );
    onKeys(byId("tabs"), { ArrowLeft: () => step(-1), ArrowRight: () => step(1) });
    byId("more-rows").onclick = () => {
      this.limit *= 4;
      this.showRows();
    };
    watch([...WEIGHT_KEYS, "search", "theme"], () => this.group());
  }

  choose(grouping) {
    this.grouping = grouping;
    this.limit = FIRST_ROWS;
    this.group();
    byId(`tab-${grouping.id}`).focus();
  }

  group() {
    const { grouping } = this;
    for (const tab of byId("tabs").children) {
      const isChosen = tab.id === `tab-${grouping.id}`;
      tab.setAttribute("aria-selected", isChosen);
      tab.tabIndex = isChosen ? 0 : -1;
    }
    byId("table-panel").setAttribute("aria-labelledby", `tab-${grouping.id}`);
    const weights = grouping.metric
      ? weightsOf(availableMetrics().find(({ name }) => name === grouping.metric))
      : currentWeights();
    showTotal(byId("table-total"), weights);
    byId("ncu-command").textContent = data.job.ncuCommand;
    byId("ncu").hidden = grouping.id !== "kernel" || !data.job.ncuCommand;

    // The search is for frames, which threads are not.
    const matches = grouping.id === "thread" ? null : matchingFrames();
    this.rows = grouping.rows(weights)
      .filter((row) => !matches || matches[row.frame] || row.text.toLowerCase().includes(state.search));
    this.columns = columnsOf(grouping, weights, this.rows);
    if (!this.columns.some(({ title }) => title === this.order.title)) this.order = { title: "Self", sign: -1 };
    fill(byId("table").tHead, [element("tr", {}, this.columns.map(({ title, style }) => element(
      `th.${style}`,
      { scope: "col" },
      element("button.plain", { type: "button", onclick: () => this.sortBy(title) }, title),
    )))]);
    this.showRows();
  }

  sortBy(title) {
    this.order = { title, sign: title === this.order.title ? -this.order.sign : title === "Name" ? 1 : -1 };
    this.showRows();
  }

  showRows() {
    const { title, sign } = this.order;
    const { value } = this.columns.find((column) => column.title === title);
    this.rows.sort((a, b) => sign * ((value(a) > value(b)) - (value(a) < value(b))) || b.total - a.total);
    markOrder(byId("table"), this.order);
    fill(
      byId("table").tBodies[0],
      this.rows.slice(0, this.limit).map((row) => element("tr", {}, this.columns.map(({ cell }) => cell(row)))),
    );
    byId("no-rows").hidden = this.rows.length > 0;
    byId("more-rows").hidden = this.rows.length <= this.limit;
    byId("more-rows").textContent = `Show more of ${counted(this.rows.length, "row")}`;
  }
}
