// The colours of data, in either theme. All are light enough, or dark enough, to carry the theme's text.

// Hue and saturation.
const TINTS = {
  own: [36, 95], library: [212, 62], native: [200, 14], operator: [262, 66], marker: [0, 0], module: [88, 55],
  gpu: [152, 52], api: [186, 55], nvtx: [325, 58], gc: [2, 82], step: [225, 45], slowStep: [12, 90],
  kernel: [152, 52], communication: [285, 55], awaiting: [48, 95], copy: [20, 85], memset: [20, 85],
  launch: [186, 55], sync: [350, 72], call: [50, 70], range: [325, 58],
  running: [135, 52], gil_wait: [8, 88], stopped: [280, 30], unknown: [212, 30],
};
const SERIES_HUES = [214, 32, 168, 350, 268, 95, 52, 312];

const isDark = () => state.theme === "dark";

function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (Math.imul(hash, 31) + text.charCodeAt(i)) | 0;
  return Math.imul(hash, 0x9e3779b1) >>> 8;
}

function tinted(hue, saturation, shade) {
  return isDark() ? `hsl(${hue} ${saturation * 0.68}% ${33 + shade}%)` : `hsl(${hue} ${saturation}% ${77 - shade}%)`;
}

// The name varies the shade, so that neighbours differ and one name always looks the same.
function fillColor(kind, name = "") {
  const [hue, saturation] = TINTS[kind];
  const hash = name ? hashOf(name) : 40;
  return tinted(hue + (kind === "gpu" ? 6 : 2) * ((hash % 9) - 4), saturation, 1.1 * ((Math.floor(hash / 9) % 9) - 4));
}

// For marks that carry no text.
const solidColor = (kind) => tinted(...TINTS[kind], 17);
// A pale fill is lost on a mark one pixel wide.
const strengthened = memoized((color) =>
  color.replace(/([\d.]+)%\)$/, (_, light) => `${isDark() ? Math.max(light, 48) : Math.min(light, 60)}%)`));
const quietColor = () => (isDark() ? "#39404d" : "#d5d9e0");
const stateColor = (activity) => (activity === "blocked" ? quietColor() : solidColor(activity));
const seriesColor = (index, shade = 0) => tinted(SERIES_HUES[index % SERIES_HUES.length], 60, shade);

const frameColorCache = { light: [], dark: [] };
function frameColor(frame) {
  const { kind, name } = data.frames;
  const cache = frameColorCache[state.theme];
  return (cache[frame] ??= isGcFrame(frame) ? fillColor("gc") : fillColor(kind[frame], name[frame]));
}

// The variables of theme.css, for canvases.
function pageColors() {
  const style = getComputedStyle(document.documentElement);
  const names = ["card", "band", "line", "ink", "muted", "accent", "alert"];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}
