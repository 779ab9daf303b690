// What the timeline and the memory chart share: the ruler, zooming, panning and selecting a range.

const RULER_HEIGHT = 26;
const SHORTEST_VIEWPORT = 100;
const DRAG_PIXELS = 4;

function scaleOf({ width }, { from, to } = state.viewport) {
  const perPixel = (to - from) / width;
  return { from, to, perPixel, x: (time) => (time - from) / perPixel, time: (x) => from + x * perPixel };
}

function showTime(from, to) {
  const { bounds } = data;
  const length = Math.min(Math.max(to - from, SHORTEST_VIEWPORT), bounds.to - bounds.from);
  const start = Math.max(bounds.from, Math.min((from + to - length) / 2, bounds.to - length));
  update({ viewport: { from: start, to: start + length } });
}

// A factor below 1 zooms in. The time `around` stays where it is, if it is in view.
function zoomTime(factor, around) {
  const { from, to } = state.viewport;
  if (factor < 1 && to - from <= SHORTEST_VIEWPORT) return;
  const center = around >= from && around <= to ? around : (from + to) / 2;
  showTime(center - (center - from) * factor, center + (to - center) * factor);
}

function panTime(share) {
  const { from, to } = state.viewport;
  showTime(from + share * (to - from), to + share * (to - from));
}

// With a margin around it.
function fitTime({ from, to }) {
  showTime(from - (to - from) / 8, to + (to - from) / 8);
}

// A round number, at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

function rulerTicks(scale) {
  const step = roundStep(Math.max(1, 110 * scale.perPixel));
  const first = Math.ceil(scale.from / step);
  const count = Math.floor(scale.to / step) - first + 1;
  return Array.from({ length: count }, (_, i) =>
    ({ x: Math.round(scale.x((first + i) * step)), text: `${secondsText((first + i) * step, step)} s` }));
}

function paintGrid(surface, scale) {
  for (const { x } of rulerTicks(scale)) surface.rectangle(surface.colors.band, x, 0, 1, surface.height);
}

// With the selected range, over all that was painted before.
function paintRuler(surface, scale) {
  const { colors, context, width, height } = surface;
  const range = state.draft ?? state.range;
  const [left, right] = range
    ? [range.from, range.to].map((time) => Math.max(-2, Math.min(width + 2, scale.x(time))))
    : [];
  if (range) {
    context.globalAlpha = 0.6;
    surface.rectangle(colors.card, 0, 0, left, height);
    surface.rectangle(colors.card, right, 0, width - right, height);
    context.globalAlpha = 1;
  }
  surface.rectangle(colors.card, 0, 0, width, RULER_HEIGHT);
  surface.rectangle(colors.line, 0, RULER_HEIGHT - 1, width, 1);
  for (const { x, text } of rulerTicks(scale)) {
    surface.rectangle(colors.line, x, 6, 1, RULER_HEIGHT - 6);
    surface.label(colors.muted, text, x + 5, 14);
  }
  const whole = data.bounds.to - data.bounds.from;
  const share = (scale.to - scale.from) / whole;
  if (share < 0.999) {
    surface.rectangle(
      colors.muted, ((scale.from - data.bounds.from) / whole) * (width - 6), 0, Math.max(6, share * width), 3,
    );
  }
  if (!range) return;
  for (const x of [left, right]) surface.rectangle(colors.accent, x - 0.75, 4, 1.5, height);
  if (right - left > 64) {
    surface.rectangle(colors.accent, left, 4, right - left, RULER_HEIGHT - 5);
    surface.label(colors.card, timeText(range.to - range.from), Math.max(left, 0) + 6, 15);
  }
}

function draftRange({ width }, scale, startX, endX) {
  const ends = [startX, Math.max(0, Math.min(width, endX))].map((x) => Math.round(scale.time(x)));
  update({ draft: { from: Math.min(...ends), to: Math.max(...ends) } });
}

// `click` and `hover` get a pointer event. `focus` gives the time that keys zoom around.
function handleTimeGestures(surface, { click, hover, focus }) {
  const { canvas } = surface;
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button > 1) return;
    const pans = event.shiftKey || event.button === 1 || event.pointerType === "touch";
    drag = { x: event.offsetX, scale: scaleOf(surface), pans, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return hover(event);
    drag.hasMoved ||= Math.abs(event.offsetX - drag.x) >= DRAG_PIXELS;
    if (!drag.hasMoved) return;
    hideTooltip();
    const { scale } = drag;
    const moved = (event.offsetX - drag.x) * scale.perPixel;
    if (drag.pans) return showTime(scale.from - moved, scale.to - moved);
    draftRange(surface, scale, drag.x, event.offsetX);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (state.draft?.to > state.draft?.from) update({ range: state.draft });
    else if (drag && !drag.hasMoved) click?.(event);
  });
  canvas.addEventListener("lostpointercapture", () => {
    drag = null;
    update({ draft: null });
  });
  canvas.addEventListener("wheel", (event) => {
    const sideways = event.shiftKey
      ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    // A pinch comes as small steps, a wheel's notch as a large one.
    const steps = Math.max(-50, Math.min(50, event.deltaY));
    if (event.ctrlKey || event.metaKey) zoomTime(Math.exp(steps / 100), scaleOf(surface).time(event.offsetX));
    else if (sideways) panTime(sideways / surface.width);
    else return;
    event.preventDefault();
  }, { passive: false });

  const zoomIn = () => zoomTime(1 / 2, focus?.());
  const zoomOut = () => zoomTime(2, focus?.());
  onKeys(canvas, {
    w: zoomIn, "+": zoomIn, "=": zoomIn, s: zoomOut, "-": zoomOut,
    a: () => panTime(-1 / 5),
    d: () => panTime(1 / 5),
    0: () => update({ viewport: data.bounds }),
    Escape: () => update({ range: null }),
  });
  watch(["viewport", "range", "draft"], () => surface.repaint());
}
