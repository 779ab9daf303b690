// The panel that describes the item selected in the timeline.

function stackList(stack, heading) {
  const frames = framesOf(stack).map((frame) => element(
    isOwnFrame(frame) ? "li.clipped.own" : "li.clipped",
    { title: frameDetail(frame) || data.frames.text[frame] },
    swatch(frameColor(frame)),
    data.frames.text[frame],
  ));
  return frames.length > 0 && element(
    "div", {}, element("p.muted", {}, heading), element("ol.code", { tabindex: 0, "aria-label": heading }, frames),
  );
}

function launchFacts(event, related) {
  const { start } = data.events;
  const { source, kind } = eventType(event);
  if (source !== Source.GPU) {
    return kind === "launch" || related.length
      ? { Launched: related.length ? counted(related.length, "GPU event") : "nothing that is in this page" }
      : {};
  }
  if (!related.length) return { "Launch call": "not in this page" };
  const call = related[0].event;
  const wait = start[event] - start[call];
  const when = wait < 0 ? `${timeText(-wait)} later, by the clocks` : `${timeText(wait)} earlier`;
  return { "Launch call": `${topText(eventStack(call))}, ${when}` };
}

// `actions` maps the text of each button to what it does.
function showDetails({ row, index, related }, actions) {
  const { start, end, item: items } = row.lane();
  const item = items[index];
  const stack = row.stack?.(item) ?? 0;
  const duration = end[index] - start[index];
  const frame = data.stacks.frame[stack];
  const line = ownLines()[stack];
  const facts = {
    Start: `${secondsText(start[index], Math.min(1e6, duration / 10))} s`,
    Duration: timeText(duration),
    "Your line": line && line !== stack && isOwnFrame(data.stacks.frame[line]) && topText(line),
    File: stack && isPythonFrame(frame) && data.frames.file[frame],
    ...row.facts(item),
    ...(row.holdsEvents && launchFacts(item, related)),
  };
  const isOnGpu = row.holdsEvents && eventType(item).source === Source.GPU;
  fill(byId("details"), [
    element(
      "div", {},
      element("h3.code", {}, row.holdsEvents ? data.frames.name[frame] : row.text(item)),
      element(
        "dl", {},
        Object.entries(facts).flatMap(([name, value]) =>
          (value ? [element("dt", {}, name), element("dd", {}, value)] : [])),
      ),
      element(
        "div.controls", {},
        Object.entries(actions).map(([text, onclick]) => element("button", { type: "button", onclick }, text)),
      ),
    ),
    isOnGpu
      ? stackList(data.stacks.caller[stack], "Launching stack, innermost first")
      : stackList(stack, "Stack, innermost first"),
  ]);
}
