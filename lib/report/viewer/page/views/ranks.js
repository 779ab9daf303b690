// The table that compares ranks. It is of the whole capture, and filters the rest of the page.

const FIRST_RANKS = 8;

function rankRows() {
  const rows = data.ranks.map((rank) => ({ ...rank, differences: [] }));
  const byProcess = new Map(rows.map((row) => [row.process, row]));
  for (const difference of data.rankDifferences) rows[difference.owner].differences.push(difference);
  for (const gpu of data.gpus) {
    const row = byProcess.get(gpu.process);
    if (row && gpu.events > (row.gpu?.events ?? 0)) row.gpu = gpu;
  }
  return rows;
}

class Ranks {
  rows = rankRows();
  order = { title: "Waiting", sign: 1 };
  limit = FIRST_RANKS;

  constructor() {
    const share = (title, value) => ({
      title, value, style: "number",
      cell: (row) => element("td.number", { "data-value": value(row) }, value(row) >= 0 && percentText(value(row), 1)),
    });
    const text = (title, value) => ({ title, value, style: "text", cell: (row) => element("td.code", {}, value(row)) });
    const ofGpu = (title, part) => share(title, ({ gpu }) => (gpu?.span ? gpu[part] / gpu.span : -1));
    const host = ({ process }) => data.processes[process].host;
    this.columns = [
      { title: "Rank", value: ({ number }) => number, style: "text", cell: (row) => this.nameCell(row) },
      new Set(this.rows.map(host)).size > 1 && text("Host", host),
      share("Waiting", ({ waiting, span }) => (span ? waiting / span : -1)),
      this.rows.some(({ gpu }) => gpu) && [ofGpu("GPU compute", "compute"), ofGpu("Communication", "exposed"), ofGpu("GPU idle", "idle")],
      this.rows.some(({ lateness }) => lateness) && { ...text("Came last in", ({ lateness }) => lateness), value: ({ awaited }) => -awaited },
      text("Mostly", ({ position }) => position),
      { title: "More than the median rank", value: ({ differences, span }) => -(differences[0]?.excess ?? 0) / (span || 1), style: "text", cell: (row) => this.differenceCell(row) },
    ].flat().filter(Boolean);
    fill(byId("ranks").tHead, [element("tr", {}, this.columns.map(({ title, style }) => element(
      `th.${style}`, { scope: "col" }, element("button.plain", { type: "button", onclick: () => this.sortBy(title) }, title),
    )))]);
    byId("more-ranks").onclick = () => {
      this.limit *= 4;
      this.show();
    };
    this.show();
    watch(["threads"], () => this.markChosen());
  }

  nameCell({ number, process, isOdd }) {
    const onclick = () => update({ threads: state.threads === threadsOf(process) ? defaultThreads() : threadsOf(process) });
    return element(
      "td", {},
      element("button.plain.link", { type: "button", "data-process": process, onclick }, `rank ${number}`),
      isOdd && " ",
      isOdd && element("span.badge", {}, "Blamed"),
    );
  }

  differenceCell({ differences, span }) {
    return element("td", {}, differences.map(({ cause, phrase, place, excess }) => element(
      "div", {},
      element("b", {}, `+${percentText(excess, span)} `),
      (cause !== "python" || !place) && `${phrase} `,
      place && searchLink(place, place, cause === "gpu" ? "gpu" : "wall"),
    )));
  }

  markChosen() {
    for (const button of byId("ranks").querySelectorAll("[data-process]")) {
      button.ariaPressed = state.threads === threadsOf(Number(button.dataset.process));
    }
  }

  sortBy(title) {
    this.order = { title, sign: title === this.order.title ? -this.order.sign : 1 };
    this.show();
  }

  show() {
    const { title, sign } = this.order;
    const { value } = this.columns.find((column) => column.title === title);
    this.rows.sort((a, b) => sign * ((value(a) > value(b)) - (value(a) < value(b))) || a.id - b.id);
    markOrder(byId("ranks"), this.order);
    fill(byId("ranks").tBodies[0], this.rows.slice(0, this.limit).map((row) => element("tr", {}, this.columns.map(({ cell }) => cell(row)))));
    byId("more-ranks").hidden = this.rows.length <= this.limit;
    byId("more-ranks").textContent = `Show more of ${counted(this.rows.length, "rank")}`;
    this.markChosen();
  }
}
