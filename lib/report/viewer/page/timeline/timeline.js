// The timeline: lays out the tracks, and keeps the selection.

const LABEL_HEIGHT = 23;
const TRACK_PADDING = 2;
const REACH_PIXELS = 3;
const MOST_LINKS = 200;

class Timeline {
  groups = [...collectiveGroups(), ...timelineGroups()];
  bands = []; // {y, height, group if it is one's heading}
  rows = []; // {y, row, track}
  selection = null; // {row, index, related}

  constructor() {
    this.surface = new Surface(byId("timeline"), () => this.paint());
    handleTimeGestures(this.surface, {
      click: (event) => {
        this.select(this.itemAt(event));
        byId("details").scrollIntoView({ block: "nearest" });
      },
      hover: (event) => this.hover(event),
      focus: () => this.selectedMiddle(),
    });
    this.handleControls();
    watch(["threads"], () => this.layOut());
    watch(["theme"], () => {
      this.showLegend();
      this.select(this.selection);
    });
  }

  handleControls() {
    onKeys(this.surface.canvas, {
      ArrowLeft: () => this.moveAlong(-1),
      ArrowRight: () => this.moveAlong(1),
      ArrowUp: () => this.moveAcross(-1),
      ArrowDown: () => this.moveAcross(1),
      Enter: () => this.selection && update({ range: this.selectedTime() }),
      f: () => this.selection && fitTime(this.selectedTime()),
      l: () => this.followLaunch(),
      Escape: () => this.select(null),
    });
    byId("zoom-in").onclick = () => zoomTime(1 / 2, this.selectedMiddle());
    byId("zoom-out").onclick = () => zoomTime(2, this.selectedMiddle());
    byId("zoom-range").onclick = () => fitTime(state.range);
    byId("zoom-all").onclick = () => update({ viewport: data.bounds });
    watch(["range"], () => (byId("zoom-range").disabled = !state.range));
    watch(["viewport"], () => {
      const { from, to } = state.viewport;
      byId("shown-time").textContent = `${timeText(to - from)} in view`;
      Object.assign(byId("shown-time").dataset, { from, to });
    });
  }

  showLegend() {
    const activities = new Set(data.states.map(({ activity }) => activity));
    const kinds = new Set(data.types.map(({ kind }) => kind));
    const hasSamples = data.ticks.time.length > 0;
    showLegend(byId("timeline-legend"), [
      ...Object.entries(ACTIVITIES)
        .filter(([name]) => hasSamples && activities.has(name))
        .map(([name, text]) => [stateColor(name), text]),
      ...["kernel", "communication", "copy", "launch", "sync", "call"]
        .filter((kind) => kinds.has(kind))
        .map((kind) => [fillColor(kind), kind]),
      ...(data.collectives.waiting.some((time) => time > 0) ? [[fillColor("awaiting"), "waiting for a rank"]] : []),
    ]);
  }

  // A button that flips `owner[key]`.
  toggle(owner, key, text) {
    const onclick = (event) => {
      const position = [...byId("track-labels").children].indexOf(event.currentTarget.parentNode);
      owner[key] = !owner[key];
      this.layOut();
      byId("track-labels").children[position].querySelector("button").focus({ preventScroll: true });
    };
    return element("button.plain.clipped", { type: "button", title: text, "aria-expanded": owner[key], onclick }, text);
  }

  layOut() {
    this.bands = [];
    this.rows = [];
    const labels = [];
    let y = RULER_HEIGHT;
    const addBand = (style, content, height = LABEL_HEIGHT, group = null) => {
      labels.push(element(style, { style: `height: ${height}px` }, content));
      this.bands.push({ y, height, group });
      y += height;
    };
    const addTrack = (track) => {
      let bottom = y + TRACK_PADDING;
      for (const row of track.rows(track.isOpen)) {
        this.rows.push({ y: bottom, row, track });
        bottom += row.height;
      }
      const name = track.isOpen === undefined
        ? element("span.clipped", { title: track.label }, track.label)
        : this.toggle(track, "isOpen", track.label);
      const content = [name, track.note && element("span.muted", {}, track.note)];
      addBand(
        track.isInner ? "div.track.inner" : "div.track",
        content,
        Math.max(LABEL_HEIGHT, bottom + TRACK_PADDING + 1 - y),
      );
    };

    const isChosen = (thread) => thread === undefined || !hasChosenThreads() || state.threads.has(thread);
    for (const group of this.groups.filter(({ threads }) => threads.some(({ id }) => isChosen(id)))) {
      addBand("div.track.process", this.toggle(group, "isOpen", group.process.name), LABEL_HEIGHT, group);
      if (!group.isOpen) continue;
      const tracks = group.tracks().filter((track) => isChosen(track.thread));
      const quiet = tracks.filter((track) =>
        track.isQuiet && tracks.some((other) => other.thread >= 0 && !other.isQuiet));
      tracks.filter((track) => !quiet.includes(track)).forEach(addTrack);
      if (quiet.length) {
        addBand("div.track.muted", this.toggle(group, "showsQuiet", counted(quiet.length, "waiting thread")));
      }
      if (group.showsQuiet) quiet.forEach(addTrack);
    }
    fill(byId("track-labels"), labels);
    this.surface.setContentHeight(y);
    this.select(this.placeOf(this.selection?.row) ? this.selection : null);
  }

  placeOf(row) {
    return this.rows.find((place) => place.row === row);
  }

  paint() {
    const { surface } = this;
    const { colors, top, width } = surface;
    const scale = scaleOf(surface);
    const isVisible = (y, height) => y + height > top && y < top + surface.height;
    paintGrid(surface, scale);
    for (const { y, height, group } of this.bands.filter((band) => isVisible(band.y, band.height))) {
      if (group) {
        const { role, host, command } = group.process;
        const hasHosts = data.processes.some((process) => process.host !== host);
        const text = [role !== "rank" && role, hasHosts && host, command].filter(Boolean).join(" · ");
        surface.rectangle(colors.band, 0, y - top, width, height);
        surface.label(colors.muted, text, 6, y - top + height / 2, width - 12);
      }
      surface.rectangle(colors.line, 0, y - top + height - 1, width, 1);
    }
    for (const { y, row } of this.rows) if (isVisible(y, row.height)) paintRow(surface, scale, row, y - top);
    if (this.selection) this.paintSelection(scale);
    paintRuler(surface, scale);
  }

  paintSelection(scale) {
    const outline = ({ row, index }) => {
      const y = this.placeOf(row).y - this.surface.top;
      const x = scale.x(row.lane().start[index]);
      this.surface.outline(x, scale.x(row.lane().end[index]), y, row.height);
      return { x, y: y + row.height / 2 };
    };
    const own = outline(this.selection);
    for (const related of this.selection.related.slice(0, MOST_LINKS)) {
      const other = this.find(related);
      if (!other) continue;
      if (related.source.source === Source.GPU) paintLink(this.surface, own, outline(other));
      else paintLink(this.surface, outline(other), own);
    }
  }

  find({ source, event }) {
    for (const { row, track } of this.rows) {
      const index = track.source === source ? firstAbove(row.lane().item, event) - 1 : -1;
      if (index >= 0 && row.lane().item[index] === event) return { row, index };
    }
    return null;
  }

  itemAt({ offsetX, offsetY }) {
    const y = offsetY + this.surface.top;
    const { row } = this.rows.find((place) => y >= place.y && y < place.y + place.row.height) ?? {};
    const scale = scaleOf(this.surface);
    const index = row && offsetY >= RULER_HEIGHT
      ? row.lane().nearest(scale.time(offsetX), REACH_PIXELS * scale.perPixel)
      : -1;
    return index < 0 ? null : { row, index };
  }

  hover(event) {
    const found = this.itemAt(event);
    this.surface.canvas.style.cursor = found ? "pointer" : "";
    if (!found) return hideTooltip();
    const { start, end, item } = found.row.lane();
    const { index } = found;
    showTooltip(
      event,
      [
        element("div.code", {}, found.row.text(item[index])),
        element("div.muted", {}, timeText(end[index] - start[index])),
      ],
    );
  }

  selectedTime() {
    const { row, index } = this.selection;
    return { from: row.lane().start[index], to: Math.max(row.lane().end[index], row.lane().start[index] + 1) };
  }

  selectedMiddle() {
    const { from, to } = this.selection ? this.selectedTime() : state.viewport;
    return (from + to) / 2;
  }

  select(found) {
    this.selection = found && {
      ...found, related: found.row.holdsEvents ? relatedEvents(found.row.lane().item[found.index]) : [],
    };
    byId("details").hidden = !found;
    this.surface.repaint();
    if (!found) return;
    const [related] = this.selection.related;
    const link = related?.source.source === Source.GPU ? "Go to the GPU's work" : "Go to the launch call";
    showDetails(this.selection, {
      ...(related && { [link]: () => this.followLaunch() }),
      "Zoom to it": () => fitTime(this.selectedTime()),
      "Filter to its time": () => update({ range: this.selectedTime() }),
    });
  }

  // Selects it, and scrolls and pans as little as will show it.
  moveTo(found) {
    this.select(found);
    this.surface.reveal(this.placeOf(found.row).y - TRACK_PADDING, found.row.height + 2 * TRACK_PADDING, RULER_HEIGHT);
    const { from, to } = state.viewport;
    const time = this.selectedTime();
    if (time.to <= from || time.from >= to) showTime(time.from - (to - from) / 2, time.from + (to - from) / 2);
  }

  moveAlong(step) {
    if (!this.selection) return this.moveAcross(1);
    const { row, index } = this.selection;
    if (index + step >= 0 && index + step < row.lane().length) this.moveTo({ row, index: index + step });
  }

  moveAcross(step) {
    const first = this.selection ? this.rows.indexOf(this.placeOf(this.selection.row)) + step : 0;
    for (let at = first; this.rows[at]; at += step) {
      const { row } = this.rows[at];
      const index = row.lane().nearest(this.selectedMiddle());
      if (index >= 0) return this.moveTo({ row, index });
    }
  }

  followLaunch() {
    const [related] = this.selection?.related ?? [];
    if (!related) return;
    const before = this.selectedTime();
    if (!this.find(related)) update({ threads: null });
    this.moveTo(this.find(related));
    const after = this.selectedTime();
    fitTime({ from: Math.min(before.from, after.from), to: Math.max(before.to, after.to) });
    this.surface.canvas.focus({ preventScroll: true });
  }
}
