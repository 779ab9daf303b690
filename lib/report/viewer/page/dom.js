// Making elements. Names from a capture only ever become text nodes or attribute values.

const byId = (id) => document.getElementById(id);

// element("li.first.wide", {title: "…", onclick}, "text", child). Children that are false, null or empty are skipped.
function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made[name] = value;
    else if (value !== undefined) made.setAttribute(name, value);
  }
  fill(made, children.flat());
  return made;
}

// Not replaceChildren(...children), whose arguments are limited in number.
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
}

const swatch = (color) => element("span.swatch", { style: `background: ${color}` });

function showLegend(list, entries) {
  fill(list, entries.map(([color, text]) => element("li", {}, swatch(color), text)));
}

function showTooltip(pointer, lines) {
  const tooltip = byId("tooltip");
  fill(tooltip, lines);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = pointer.clientY + 18;
  tooltip.style.left = `${Math.max(0, Math.min(pointer.clientX + 12, innerWidth - width - 20))}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : pointer.clientY - height - 10}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

// `actions` has a function for each key; letters are in lower case.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
