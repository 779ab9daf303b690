// The flame graph, with its root at the top.

const FLAME_ROW = 19;
const NARROWEST_SHARE = 1 / 2500;
const FRAME_KINDS = {
  own: "your code", library: "libraries", native: "native", module: "modules", operator: "operators",
  gpu: "GPU work", api: "CUDA calls", nvtx: "ranges", marker: "markers",
};

class FlameGraph {
  inverted = false;
  withModules = Boolean(data.job.modules);
  zoomed = null;
  cursor = null;
  rows = []; // For each depth, {node, left, right} as shares of the width.

  constructor() {
    this.surface = new Surface(byId("flame"), () => this.paint());
    byId("frames").value = data.job.lines ? "lines" : "functions";
    this.handleControls();
    watch(WEIGHT_KEYS, () => this.rebuild());
    watch([...WEIGHT_KEYS, "search"], () => this.showMatches());
    watch(["theme"], () => {
      const kinds = Object.entries(FRAME_KINDS).filter(([kind]) => data.frames.kind.includes(kind));
      showLegend(byId("flame-legend"), kinds.map(([kind, text]) => [fillColor(kind), text]));
    });
  }

  handleControls() {
    const { canvas } = this.surface;
    canvas.onclick = (event) => this.zoom(this.nodeAt(event) ?? this.zoomed);
    canvas.onpointermove = (event) => this.hover(event);
    canvas.onfocus = canvas.onblur = () => this.surface.repaint();
    onKeys(canvas, {
      ArrowUp: () => this.moveTo(this.cursor.parent),
      ArrowDown: () => this.moveTo(
        this.rows[this.cursor.depth + 1]?.find(({ node }) => node.parent === this.cursor)?.node,
      ),
      ArrowLeft: () => this.moveSideways(-1),
      ArrowRight: () => this.moveSideways(1),
      Enter: () => this.zoom(this.cursor),
      Escape: () => this.zoom(this.root),
    });
    const startOver = () => {
      this.zoomed = null;
      this.rebuild();
    };
    byId("frames").onchange = startOver;
    byId("flame-reset").onclick = () => this.zoom(this.root);
    const modules = byId("flame-modules");
    modules.hidden = !data.frames.kind.includes("module");
    modules.setAttribute("aria-pressed", this.withModules);
    modules.onclick = () => {
      modules.setAttribute("aria-pressed", (this.withModules = !this.withModules));
      startOver();
    };
    byId("invert").onclick = () => {
      byId("invert").setAttribute("aria-pressed", (this.inverted = !this.inverted));
      startOver();
    };
  }

  rebuild() {
    const weights = currentWeights();
    this.root = flameTree(weights, byId("frames").value, this.inverted, this.withModules);
    showTotal(byId("flame-total"), weights);
    this.zoom(this.zoomed ? this.root.closestTo(this.zoomed) : this.root);
  }

  showMatches() {
    const matches = matchingStacks();
    const { metric, byStack, total } = currentWeights();
    const found = matches ? byStack.reduce((sum, value, stack) => sum + (matches[stack] ? value : 0), 0) : 0;
    byId("matches").textContent = !matches
      ? ""
      : found ? `${metric.text(found)} (${percentText(found, total)}) matches` : "Nothing matches";
    byId("matches").dataset.value = found;
  }

  zoom(target) {
    this.zoomed = target;
    this.rows = [this.root, ...target.path].map((node) => [{ node, left: 0, right: 1 }]);
    for (let row = this.rows.at(-1); ; this.rows.push(row)) {
      row = row.flatMap(({ node, left }) => {
        const wide = node.children.filter((child) => child.value >= target.value * NARROWEST_SHARE);
        return wide.map((child) => ({ node: child, left, right: (left += child.value / target.value) }));
      });
      if (!row.length) break;
    }
    byId("flame-reset").disabled = target === this.root;
    this.surface.setContentHeight(Math.max(this.rows.length, 3) * FLAME_ROW);
    this.moveTo(target);
  }

  moveTo(node) {
    if (!node) return;
    this.cursor = node;
    this.surface.reveal(node.depth * FLAME_ROW, FLAME_ROW);
    fill(
      byId("flame-status"),
      [element("span.code", {}, this.text(node)), " ", element("span.muted", {}, this.amounts(node))],
    );
    byId("flame-status").dataset.value = node.value;
    this.surface.repaint();
  }

  moveSideways(step) {
    const row = this.rows[this.cursor.depth];
    this.moveTo(row[row.findIndex(({ node }) => node === this.cursor) + step]?.node);
  }

  text({ frame }) {
    return frame < 0 ? "all" : data.frames[byId("frames").value === "functions" ? "functionText" : "text"][frame];
  }

  amounts(node) {
    const { text } = state.metric;
    const self = this.inverted || !node.parent || !node.self ? "" : `; ${text(node.self)} in itself`;
    return `${text(node.value)}, ${percentText(node.value, this.root.value)}${self}`;
  }

  nodeAt({ offsetX, offsetY }) {
    const share = offsetX / this.surface.width;
    const row = this.rows[Math.floor((offsetY + this.surface.top) / FLAME_ROW)];
    return row?.find(({ left, right }) => share >= left && share < right)?.node;
  }

  hover(event) {
    const node = this.nodeAt(event);
    if (!node) return hideTooltip();
    showTooltip(event, [
      element("div.code", {}, this.text(node)),
      element("div", {}, this.amounts(node)),
      node.parent && element("div.muted", {}, shortened(frameDetail(node.frame), 600)),
    ]);
  }

  // A function matches if one of its lines does.
  matches() {
    const lines = matchingFrames();
    if (!lines || byId("frames").value !== "functions") return lines;
    const functions = new Uint8Array(lines.length);
    lines.forEach((matches, frame) => (functions[data.frames.function[frame]] |= matches));
    return functions;
  }

  paint() {
    const { surface } = this;
    const { context, top, width } = surface;
    const matches = this.matches();
    const end = Math.min(this.rows.length, (top + surface.height) / FLAME_ROW);
    for (let depth = Math.floor(top / FLAME_ROW); depth < end; depth++) {
      for (const { node, left, right } of this.rows[depth]) {
        if (matches) context.globalAlpha = matches[node.frame] ? 1 : DIMMED + 0.1;
        else context.globalAlpha = depth < this.zoomed.depth ? 0.55 : 1;
        surface.bar(
          node.parent ? frameColor(node.frame) : quietColor(),
          this.text(node),
          left * width,
          right * width,
          depth * FLAME_ROW - top,
          FLAME_ROW,
        );
      }
    }
    context.globalAlpha = 1;
    if (!this.root.value) {
      surface.label(surface.colors.muted, "Nothing for these threads in this range.", 4, 2 * FLAME_ROW);
    }
    if (surface.canvas.matches(":focus-visible")) {
      const { left, right } = this.rows[this.cursor.depth].find(({ node }) => node === this.cursor);
      surface.outline(left * width, right * width, this.cursor.depth * FLAME_ROW - top, FLAME_ROW);
    }
  }
}
