// Paints the timeline's rows. The cost follows the pixels, however many items are in view.

function paintRow(surface, scale, row, y) {
  const { start, end, item, busy, length } = row.lane();
  const { context } = surface;
  const matches = row.stack && matchingStacks();
  const opacity = (index) => (!matches || matches[row.stack(item[index])] ? 1 : DIMMED);
  const isWide = (index) => end[index] - start[index] >= scale.perPixel;

  for (let index = firstAbove(end, scale.from - 0.5); index < length && start[index] <= scale.to; ) {
    const left = scale.x(start[index]);
    if (isWide(index)) {
      context.globalAlpha = opacity(index);
      surface.bar(row.color(item[index]), row.text(item[index]), left, scale.x(end[index]), y, row.height);
      index++;
      continue;
    }
    // Items narrower than a pixel share a column, which is as full as they keep it busy.
    const x = Math.floor(left);
    let next = firstAbove(start, scale.time(x + 1), index + 1);
    if (isWide(next - 1)) next--;
    const time = busy[next] - busy[index];
    const typical = firstAbove(busy, busy[index] + time / 2, index + 1, next) - 1;
    const color = strengthened(row.color(item[typical]));
    const filled = Math.max(1, Math.min(1, time / scale.perPixel) * (row.height - 1));
    context.globalAlpha = 0.35 * opacity(typical);
    surface.rectangle(color, x, y, 1, row.height - 1);
    context.globalAlpha = opacity(typical);
    surface.rectangle(color, x, y + row.height - 1 - filled, 1, filled);
    index = next;
  }
  context.globalAlpha = 1;
}

// From a launch call to the work that it launched. Each end is {x, y}.
function paintLink(surface, from, to) {
  const { context } = surface;
  // A far end still gives the direction, and huge coordinates upset the rasteriser.
  const [x0, x1] = [from.x, to.x].map((x) => Math.max(-1e4, Math.min(1e4, x)));
  context.strokeStyle = context.fillStyle = surface.colors.ink;
  context.lineWidth = 1.25;
  context.beginPath();
  context.moveTo(x0, from.y);
  context.bezierCurveTo(x0, (from.y + to.y) / 2, x1 - 24, to.y, x1 - 5, to.y);
  context.stroke();
  context.beginPath();
  context.moveTo(x1, to.y);
  context.lineTo(x1 - 7, to.y - 4);
  context.lineTo(x1 - 7, to.y + 4);
  context.fill();
}
