// Zooms and searches the boxes of flame_graph.cpp, which come parents first.
"use strict";

const byId = (id) => document.getElementById(id);
const search = byId("search");
const boxes = Array.from(byId("boxes").children, (element) => {
  const [depth, start, value, labelLength] = element.dataset.box.split(" ").map(Number);
  const tooltip = element.firstElementChild.textContent;
  const label = Array.from(tooltip).slice(0, labelLength).join("").toLowerCase();
  return { element, depth, start, end: start + value, tooltip, label };
});
const boxOf = new Map(boxes.map((box) => [box.element, box]));
const root = boxes[0];
let zoomed = root;

function zoom(target) {
  zoomed = target;
  const scale = 100 / (target.end - target.start);
  for (const { element, depth, start, end } of boxes) {
    const left = Math.max(start, target.start);
    const width = (Math.min(end, target.end) - left) * scale;
    element.classList.toggle("hidden", width <= 0);
    if (width <= 0) continue;
    element.classList.toggle("caller", depth < target.depth);
    element.classList.toggle("narrow", width < Number(byId("boxes").dataset.narrow));
    element.setAttribute("x", `${(left - target.start) * scale}%`);
    element.setAttribute("width", `${width}%`);
  }
  update();
}

function update() {
  const wanted = search.value.toLowerCase();
  let matched = 0;
  let counted = 0;
  for (const box of boxes) {
    const matches = wanted !== "" && box !== root && box.label.includes(wanted);
    box.element.classList.toggle("match", matches);
    // A match inside a match adds nothing.
    if (matches && box.start >= counted) {
      matched += box.end - box.start;
      counted = box.end;
    }
  }
  byId("boxes").classList.toggle("searching", wanted !== "");
  byId("matched").textContent = wanted && `${((100 * matched) / root.end).toFixed(1)}% of all matches`;
  byId("reset").disabled = zoomed === root && wanted === "";
}

function reset() {
  search.value = "";
  zoom(root);
}

if (root) {
  const boxAt = (event) => boxOf.get(event.target.closest("[data-box]"));
  byId("boxes").addEventListener("click", (event) => zoom(boxAt(event)));
  byId("boxes").addEventListener("mouseover", (event) => {
    byId("details").textContent = boxAt(event).tooltip;
  });
  search.addEventListener("input", update);
  byId("reset").addEventListener("click", reset);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") reset();
    const asksToFind = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
    if (asksToFind && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  byId("details").textContent = "Click a box to zoom. / searches, and Esc resets.";
  document.documentElement.classList.add("scripted");
}
