// The model, as a tree of modules.

const PASS_TITLES = { forward: "Forward", backward: "Backward", recompute: "Recompute" };
const PASS_TINTS = { forward: "module", backward: "operator", recompute: "copy" };
// At first, the largest modules are open until the tree has about this many rows.
const FIRST_MODULE_ROWS = 18;
const MOST_MODULE_ROWS = 2000;

class ModelTree {
  tree = "all";
  chosen = { all: new Map(), folded: new Map() }; // Whether the user has opened a module, by its id.

  constructor() {
    const fold = byId("fold-layers");
    fold.hidden = !data.allModules.isIndex.includes(1);
    fold.onclick = () => {
      this.tree = this.tree === "all" ? "folded" : "all";
      fold.setAttribute("aria-pressed", this.tree === "folded");
      this.sum();
    };
    watch([...WEIGHT_KEYS, "search", "theme"], () => this.sum());
  }

  sum() {
    this.weights = currentWeights();
    this.roots = moduleRows(this.weights, this.tree);
    this.passes = PASSES.filter((pass) => this.roots.some((row) => row[pass]));
    this.openAtFirst = state.search ? this.pathsToMatches() : this.largestModules();
    showTotal(byId("model-total"), this.weights);
    showLegend(byId("model-legend"), this.passes.map((pass) => [solidColor(PASS_TINTS[pass]), pass]));
    byId("untied").hidden = this.passes.includes("backward") || !this.roots.some(({ id }) => id === UNTIED_BACKWARD);
    const heading = (style, title) => element(`th${style}`, { scope: "col" }, title);
    fill(byId("model").tHead, [element(
      "tr", {},
      heading("", "Module"), heading(".passes", "Share"), heading(".share", "Total"),
      this.passes.map((pass) => heading(".number", PASS_TITLES[pass])), heading(".number", "Self"),
    )]);
    this.show();
  }

  largestModules() {
    const open = new Set();
    const closed = [...this.roots];
    for (let rows = closed.length; closed.length;) {
      const row = closed.sort((a, b) => a.total - b.total).pop();
      // A model's layers are worth seeing even if they are many.
      if (rows >= FIRST_MODULE_ROWS || row.total < this.weights.total / 20) break;
      open.add(row.id);
      rows += row.children.length;
      for (const child of row.children) closed.push(child);
    }
    return open;
  }

  isMatch({ name, className }) {
    return state.search !== "" && `${name}\n${className}`.toLowerCase().includes(state.search);
  }

  pathsToMatches() {
    const open = new Set();
    const visit = (row) => {
      if (this.isMatch(row)) return true;
      if (row.children.filter(visit).length) open.add(row.id);
      return open.has(row.id);
    };
    return this.roots.filter(visit).length ? open : this.largestModules();
  }

  isOpen(row) {
    return this.chosen[this.tree].get(row.id) ?? this.openAtFirst.has(row.id);
  }

  toggle(row) {
    this.chosen[this.tree].set(row.id, !this.isOpen(row));
    this.show();
    byId("model").querySelector(`[data-id="${row.id}"] button`).focus();
  }

  nameCell(row) {
    const attributes = { type: "button", "aria-expanded": this.isOpen(row), onclick: () => this.toggle(row) };
    return element(
      `td.code.clipped${this.isMatch(row) ? ".match" : ""}`,
      { style: `--depth: ${row.depth}`, title: row.name },
      row.children.length ? element("button.plain", attributes, row.name) : element("span.leaf", {}, row.name),
      ![row.name, ""].includes(row.className) && !row.name.endsWith("]") && element("span.muted", {}, row.className),
    );
  }

  rowElement(row) {
    const { metric, total } = this.weights;
    const part = (value, color) =>
      value > 0 && element("span", { style: `width: ${(100 * value) / total}%; background: ${color}` });
    const rest = PASSES.reduce((left, pass) => left - row[pass], row.total);
    const number = (column) =>
      element("td.number", { [`data-${column}`]: row[column] }, row[column] > 0 && metric.text(row[column]));
    return element(
      "tr", { "data-id": row.id, "data-name": row.name },
      this.nameCell(row),
      element("td", {}, element(
        "div.bar", {}, PASSES.map((pass) => part(row[pass], solidColor(PASS_TINTS[pass]))), part(rest, quietColor()),
      )),
      element(
        "td.number.share", { "data-total": row.total },
        metric.text(row.total), element("span.muted", {}, percentText(row.total, total)),
      ),
      this.passes.map(number),
      number("self"),
    );
  }

  show() {
    const shown = [];
    const visit = (row) => {
      if (shown.push(row) < MOST_MODULE_ROWS && this.isOpen(row)) row.children.forEach(visit);
    };
    this.roots.forEach(visit);
    fill(byId("model").tBodies[0], shown.map((row) => this.rowElement(row)));
  }
}
