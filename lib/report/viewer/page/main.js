// Starts the page.

async function main() {
  setUpTheme();
  await readData();
  byId("main").hidden = false;
  update({ viewport: data.bounds });
  setUpToolbar();
  showOverview();
  showDiagnosis();
  byId("ranks-section").hidden = data.ranks.length < 2;
  if (data.ranks.length > 1) new Ranks();

  const pools = data.pools.filter(({ changes }) => changes > 0);
  byId("timeline-section").hidden = !data.bounds;
  byId("memory-section").hidden = !pools.length;
  byId("strip-section").hidden = !hasStepStrip();
  if (hasStepStrip()) new StepStrip();
  if (data.bounds) new Timeline();
  if (pools.length) new MemoryChart(pools);
  byId("model-section").hidden = !hasModules();
  if (hasModules()) new ModelTree();
  new FlameGraph();
  new Tables();
  showSource();
  byId("status").hidden = true;

  // The canvases are painted in the next frame. Tests and benchmarks wait for this mark.
  requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
}

main().catch((error) => {
  byId("status").textContent =
    `This page cannot be shown: ${error.message}. It needs a complete file, and a browser from 2023 or later.`;
  throw error;
});
