// A canvas in a scrolling box. It is painted at most once a frame, and only where it is visible.

const CANVAS_FONT = "11px system-ui, sans-serif";
const DIMMED = 0.22;

class Surface {
  width = 0;
  height = 0;
  #isPending = false;
  #textWidths = memoized((text) => this.context.measureText(text).width);

  constructor(box, paint) {
    this.box = box;
    this.paint = paint;
    this.canvas = box.querySelector("canvas");
    this.context = this.canvas.getContext("2d");
    this.canvas.addEventListener("pointerleave", hideTooltip);
    box.addEventListener("scroll", () => this.repaint());
    addEventListener("resize", () => this.repaint());
    new ResizeObserver(() => this.repaint()).observe(box);
    watch(["theme", "search"], () => this.repaint());
  }

  get top() {
    return this.box.scrollTop;
  }

  setContentHeight(height) {
    this.box.querySelector(".content").style.height = `${height}px`;
    const room = parseFloat(getComputedStyle(this.box).maxHeight) - 2 * this.box.clientTop;
    this.contentHeight = height;
    this.height = Math.min(height, Math.floor(room));
    this.canvas.style.height = `${this.height}px`;
    this.width = this.canvas.clientWidth;
  }

  // Scrolls until this part of the content shows, below a heading of `margin`.
  reveal(y, height, margin = 0) {
    this.box.scrollTop = Math.min(y - margin, Math.max(this.top, y + height - this.height));
  }

  repaint() {
    if (this.#isPending) return;
    this.#isPending = true;
    requestAnimationFrame(() => {
      this.#isPending = false;
      this.setContentHeight(this.contentHeight);
      this.canvas.width = Math.round(this.width * devicePixelRatio);
      this.canvas.height = Math.round(this.height * devicePixelRatio);
      this.context.scale(devicePixelRatio, devicePixelRatio);
      this.context.font = CANVAS_FONT;
      this.context.textBaseline = "middle";
      this.colors = pageColors();
      if (this.width > 0) this.paint(this);
    });
  }

  rectangle(color, x, y, width, height) {
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width, height);
  }

  // As much of the text as fits, if that is worth reading.
  label(color, text, x, y, room = Infinity) {
    if (room < 22) return;
    if (this.#textWidths(text) > room) text = withoutFile(text);
    const width = this.#textWidths(text);
    const shown = width <= room ? text : shortened(text, Math.floor(((room - 10) / width) * text.length));
    this.context.fillStyle = color;
    this.context.fillText(shown, x, y, Math.min(room, this.width));
  }

  // A box with its text, cut to the canvas.
  bar(color, text, left, right, y, height) {
    const x = Math.max(left, -1);
    const width = Math.min(right, this.width + 1) - x;
    this.rectangle(color, x, y, width > 4 ? width - 1 : width, height - 1);
    if (height > 12) this.label(this.colors.ink, text, x + 4, y + height / 2, width - 8);
  }

  outline(left, right, y, height) {
    const x = Math.max(left, -4);
    this.context.strokeStyle = this.colors.ink;
    this.context.lineWidth = 2;
    this.context.strokeRect(x, y, Math.max(2, Math.min(right, this.width + 4) - x), height - 1);
  }
}
