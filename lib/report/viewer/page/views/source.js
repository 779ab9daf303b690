// The source around the user's hottest lines, by the chosen metric, threads and range.

const MOST_HOT_LINES = 8;
const LINES_AROUND = 3;

// For each file that has a hot line and stored text, largest first: the value of each of its lines, and the hot ones.
function hotFiles(weights) {
  const files = new Map(data.sourceFiles.map((file) => [file.path, { file, values: new Map() }]));
  for (const { frame, self } of byOwnLine(weights)) {
    const values = files.get(data.frames.file[frame])?.values;
    // A line and its comprehension are two frames.
    values?.set(data.frames.line[frame], (values.get(data.frames.line[frame]) ?? 0) + self);
  }
  const hottest = [...files.values()]
    .flatMap((entry) => Array.from(entry.values, ([line, value]) => ({ entry, line, value })))
    .filter(({ value }) => value > 0 && value >= weights.total / 100)
    .sort((a, b) => b.value - a.value)
    .slice(0, MOST_HOT_LINES);
  for (const { entry, line } of hottest) (entry.hot ??= []).push(line);
  return [...new Set(hottest.map(({ entry }) => entry))];
}

function sourceListing({ file, values, hot }, { metric, total }) {
  const rows = [];
  let last = 0;
  for (let row = file.rows.first; row < file.rows.end; row++) {
    const number = data.sourceLines.number[row];
    if (!hot.some((line) => Math.abs(line - number) <= LINES_AROUND)) continue;
    const value = values.get(number) ?? 0;
    rows.push(element(
      last && number > last + 1 ? "tr.after-gap" : "tr", { "data-line": number },
      element(
        "td.share", { style: `--share: ${percentText(value, total)}`, "data-value": value },
        value > 0 && metric.text(value),
        value > 0 && element("span.muted", {}, percentText(value, total)),
      ),
      element("td.number.muted", {}, String(number)),
      element("td.code.clipped.source", {}, data.sourceLines.text[row]),
    ));
    last = number;
  }
  return element("div.entry", {}, element("h3.code", {}, file.path), element("table", {}, element("tbody", {}, rows)));
}

function showSource() {
  watch(WEIGHT_KEYS, () => {
    const weights = currentWeights();
    const files = data.sourceFiles.length ? hotFiles(weights) : [];
    fill(byId("source"), files.map((entry) => sourceListing(entry, weights)));
    byId("source-section").hidden = !files.length;
  });
}
