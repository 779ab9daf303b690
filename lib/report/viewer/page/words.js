// Numbers as text. Times are in nanoseconds.

const SECOND = 1e9;
const TIME_UNITS = [[SECOND, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const BYTE_UNITS = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

const unitFor = (value, units) => units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1);

function timeText(time) {
  if (time === 0) return "0";
  const [size, unit] = unitFor(time, TIME_UNITS);
  const digits = size === 1 || time >= 100 * size ? 0 : time >= 10 * size ? 1 : 2;
  return `${(time / size).toFixed(digits)} ${unit}`;
}

function bytesText(bytes) {
  const [size, unit] = unitFor(bytes, BYTE_UNITS);
  return `${(bytes / size).toFixed(size === 1 ? 0 : 1)} ${unit}`;
}

// A moment in seconds, with enough digits to tell it from one that is `precision` away.
function secondsText(time, precision) {
  const digits = Math.ceil(-Math.log10(precision / SECOND) - 1e-6);
  return (time / SECOND).toFixed(Math.min(9, Math.max(0, digits)));
}

const countText = (count) => count.toLocaleString("en-US");
const counted = (count, one, many = `${one}s`) => `${countText(count)} ${count === 1 ? one : many}`;
const percentText = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

// "step (train.py:88)" becomes "step:88", and "sgemm (libmkl.so)" becomes "sgemm".
const withoutFile = (text) => text.replace(/ \([^()]*?(:\d+)?\)$/, "$1");
