// The whole capture at a glance: how long a step took at each time, and the recorder's alarms. It never zooms.

const STRIP_HEIGHT = 110;
const STRIP_AXIS_HEIGHT = 18;
// A stall would flatten all the rest, so a bar is cut at this many medians.
const STRIP_CEILING = 3;
const SHORTEST_ALARM_RANGE = 10 * SECOND;

const hasStepStrip = () => data.bounds !== null && data.stepCounters.length + data.alarms.length > 0;

// By the reader's own time zone.
const clockText = (time) =>
  new Date((data.captures[0].realtime - data.captures[0].offset + time) / 1e6).toLocaleTimeString("en-GB");

function chooseRange(range) {
  update({ range });
  fitTime(range);
}

class StepStrip {
  median = data.stepPeriods.step.slice().sort()[data.stepPeriods.step.length >> 1];

  constructor() {
    this.surface = new Surface(byId("strip"), () => this.paint());
    this.surface.setContentHeight(STRIP_HEIGHT);
    byId("strip-median").textContent = this.median ? `median ${timeText(this.median)}` : "no steps were counted";
    fill(byId("alarms"), data.alarms.map((alarm) => element(
      "button",
      {
        type: "button",
        title: `Incident ${alarm.incident}`,
        // An event has no length, and what matters is what led to it.
        onclick: () => chooseRange({ from: Math.min(alarm.from, alarm.to - SHORTEST_ALARM_RANGE), to: alarm.to }),
      },
      `${alarm.trigger.replace("_", " ")} at ${clockText(alarm.from)}`,
    )));
    this.handleDragging();
    watch(["viewport", "range", "draft"], () => this.surface.repaint());
  }

  get scale() {
    return scaleOf(this.surface, data.bounds);
  }

  handleDragging() {
    const { canvas } = this.surface;
    let start = null;
    canvas.addEventListener("pointerdown", (event) => {
      start = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (start === null) this.hover(event);
      else if (Math.abs(event.offsetX - start) >= DRAG_PIXELS) draftRange(this.surface, this.scale, start, event.offsetX);
    });
    canvas.addEventListener("pointerup", () => state.draft?.to > state.draft?.from && chooseRange(state.draft));
    canvas.addEventListener("lostpointercapture", () => {
      start = null;
      update({ draft: null });
    });
  }

  hover(event) {
    const step = this.slowest[Math.floor(event.offsetX)];
    const time = clockText(this.scale.time(event.offsetX));
    showTooltip(event, [step ? `${time}: ${timeText(step)} a step` : time]);
  }

  // Of any process, in each column of pixels.
  findSlowest(scale) {
    const { start, duration, step } = data.stepPeriods;
    const slowest = new Float64Array(Math.ceil(this.surface.width));
    for (let row = 0; row < start.length; row++) {
      const end = Math.min(slowest.length, scale.x(start[row] + duration[row]));
      for (let x = Math.max(0, Math.floor(scale.x(start[row]))); x < end; x++) slowest[x] = Math.max(slowest[x], step[row]);
    }
    return slowest;
  }

  paint() {
    const { surface, scale } = this;
    const { colors, context, width } = surface;
    const floor = STRIP_HEIGHT - STRIP_AXIS_HEIGHT;
    const band = (color, alpha, { from, to }) => {
      context.globalAlpha = alpha;
      surface.rectangle(color, scale.x(from) - 1, 0, scale.x(to) - scale.x(from) + 2, floor);
      context.globalAlpha = 1;
    };
    this.slowest = this.findSlowest(scale);
    const ceiling = Math.min(STRIP_CEILING * this.median, 1.25 * Math.max(...this.slowest));
    const heightOf = (step) => floor * Math.min(1, step / ceiling);
    this.slowest.forEach((step, x) => surface.rectangle(solidColor("step"), x, floor, 1, -heightOf(step)));
    for (const alarm of data.alarms) {
      band(colors.alert, 0.35, alarm);
      surface.label(colors.ink, alarm.trigger.replace("_", " "), Math.min(scale.x(alarm.from) + 3, width - 56), 9);
    }
    if (this.median) {
      surface.rectangle(colors.muted, 0, floor - heightOf(this.median), width, 1);
      surface.label(colors.ink, timeText(this.median), 4, floor - heightOf(this.median) - 8);
    }
    const range = state.draft ?? state.range;
    if (range) band(colors.accent, 0.25, range);
    for (let x = 0; x < width - 60; x += 150) {
      surface.rectangle(colors.line, x, floor, 1, STRIP_AXIS_HEIGHT);
      surface.label(colors.muted, clockText(scale.time(x)), x + 5, floor + STRIP_AXIS_HEIGHT / 2);
    }
  }
}
