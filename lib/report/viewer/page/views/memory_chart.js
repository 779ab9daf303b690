// Allocated memory over time, stacked by the user's own line.

const MEMORY_HEIGHT = 220;

class MemoryChart {
  columns = []; // For each pixel, the bytes of each line when the most was allocated in it.

  constructor(pools) {
    const choice = byId("pool");
    const text = ({ place, process }) =>
      data.processes.length > 1 ? `${place}, ${data.processes[process].name}` : place;
    fill(choice, pools.map((pool) => element("option", { value: pool.id }, text(pool))));
    choice.value = (pools.find((pool) => pool.name === data.job.pool) ?? pools[0]).id;
    choice.onchange = () => this.showPool();

    this.surface = new Surface(byId("memory"), () => this.paint());
    this.surface.setContentHeight(MEMORY_HEIGHT);
    handleTimeGestures(this.surface, { hover: (event) => this.hover(event) });
    watch(["theme"], () => this.showPool());
  }

  color(index) {
    return this.lines[index].isKnown
      ? seriesColor(index, 12)
      : tinted(215, 10, index === this.lines.length - 1 ? 10 : 0);
  }

  showPool() {
    this.pool = data.pools[byId("pool").value];
    ({ lines: this.lines, of: this.lineOf } = memoryLines(this.pool));
    const { peak, end, reserved } = this.pool;
    byId("memory-levels").textContent =
      `${bytesText(peak)} at the peak, ${bytesText(end)} at the end` +
      (reserved < 0 ? "" : `, of ${bytesText(reserved)} reserved`);
    byId("memory-owners").textContent = this.pool.owners;
    byId("memory-owners").hidden = !this.pool.owners;
    fill(byId("memory-lines"), this.lines.map(({ text, most }, index) => element(
      "li",
      { title: `${text} held at most ${bytesText(most)}`, "data-value": most },
      swatch(this.color(index)),
      element("span.clipped", {}, withoutFile(text)),
      element("span.muted", {}, bytesText(most)),
    )).reverse());
    this.surface.repaint();
  }

  findColumns(scale) {
    const { pool } = this;
    const { bytes, stack, time } = data.changes;
    const held = new Float64Array(this.lines.length);
    for (const old of pool.old) held[this.lineOf[old.stack]] += old.bytes;
    // Before and after its own capture, nothing is known.
    const from = Math.min(offsetOf(pool.process), time[pool.rows.first]);
    const to = Math.max(time[pool.rows.end - 1], pool.knownUntil + offsetOf(pool.process));
    let row = pool.rows.first;
    this.columns = Array.from({ length: Math.ceil(this.surface.width) }, (_, x) => {
      if (scale.time(x + 1) < from || scale.time(x) > to) return null;
      const highest = highestBefore(pool, changeAt(pool, scale.time(x)), changeAt(pool, scale.time(x + 1)));
      for (; row < highest; row++) held[this.lineOf[stack[row]]] += bytes[row];
      return held.slice();
    });
  }

  paint() {
    const { surface } = this;
    const { colors, context, width, height } = surface;
    const scale = scaleOf(surface);
    this.findColumns(scale);
    const sum = (column) => column?.reduce((total, bytes) => total + bytes, 0) ?? 0;
    const most = Math.max(1024, ...this.columns.map(sum));
    const perByte = (height - RULER_HEIGHT - 18) / most;

    paintGrid(surface, scale);
    const tops = this.columns.map(() => height);
    this.lines.forEach(({ text }, line) => {
      const color = this.color(line);
      context.globalAlpha = text.toLowerCase().includes(state.search) ? 1 : DIMMED;
      this.columns.forEach((column, x) => {
        if (column?.[line]) {
          surface.rectangle(color, x, (tops[x] -= column[line] * perByte), 1, column[line] * perByte + 0.5);
        }
      });
    });
    const step = 2 ** Math.ceil(Math.log2(most / 5));
    for (let bytes = step; bytes <= most; bytes += step) {
      const y = Math.round(height - bytes * perByte);
      const text = bytesText(bytes);
      context.globalAlpha = 0.25;
      surface.rectangle(colors.muted, 0, y, width, 1);
      context.globalAlpha = 0.85;
      surface.rectangle(colors.card, 2, y - 15, context.measureText(text).width + 8, 14);
      context.globalAlpha = 1;
      surface.label(colors.muted, text, 6, y - 7);
    }
    context.globalAlpha = 1;
    for (const { time, request } of data.failures.filter(({ pool }) => pool === this.pool.id)) {
      const x = scale.x(time);
      if (x < 0 || x > width) continue;
      surface.rectangle(colors.alert, x - 1, 0, 2, height);
      context.textAlign = x > width / 2 ? "right" : "left";
      surface.label(
        colors.alert, `Out of memory for ${bytesText(request)}`, x > width / 2 ? x - 6 : x + 6, RULER_HEIGHT + 9,
      );
      context.textAlign = "left";
    }
    paintRuler(surface, scale);
  }

  hover(event) {
    const column = this.columns[Math.floor(event.offsetX)];
    const held = this.lines.flatMap(({ text }, line) => (column?.[line] ? [{ text, line, bytes: column[line] }] : []))
      .reverse();
    if (!held.length) return hideTooltip();
    showTooltip(event, [
      element("b", {}, `${bytesText(held.reduce((total, { bytes }) => total + bytes, 0))} allocated`),
      ...held.map(({ text, line, bytes }) =>
        element("div", {}, swatch(this.color(line)), `${bytesText(bytes)} `, element("span.code", {}, text))),
    ]);
  }
}
