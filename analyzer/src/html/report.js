// Adds a theme switch, zooming, readouts and sorting to a page that is complete without them.
// Text from the trace is only ever moved as text: nothing here parses markup.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(name, properties) {
  return Object.assign(document.createElement(name), properties);
}

function shape(name, attributes, ...children) {
  const made = document.createElementNS(document.querySelector(".axis").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function size(bytes) {
  const step = clamp(Math.floor(Math.log2(bytes) / 10), 0, 6);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][step];
  return `${Number((bytes / 1024 ** step).toPrecision(4))} ${unit}`;
}

/** Nanoseconds as seconds, with the digits that tell times `step` apart. */
function seconds(time, step) {
  return `${(time / 1e9).toFixed(clamp(9 - Math.floor(Math.log10(step)), 0, 9))} s`;
}

// The theme

function addThemeSwitch() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const other = () => ((dataset.theme ?? (system.matches ? "dark" : "light")) === "dark" ? "light" : "dark");
  const button = element("button", { className: "control", id: "theme" });
  const label = () => (button.textContent = other() === "dark" ? "Dark" : "Light");
  button.onclick = () => {
    dataset.theme = other();
    label();
  };
  system.onchange = label;
  label();
  document.querySelector("nav").append(button);
}

// Charts. All show the same stretch of time.

/** The width of the box that a plot's shapes are drawn in. */
const BOX = 1000;
/** Browsers draw in single precision, which allows no more. */
const MAX_ZOOM = 20000;
const CHARACTER_PIXELS = 6.5;
const BAR_PIXELS = 16;

const duration = Number(document.querySelector("main").dataset.duration);
const view = { start: 0, length: duration, cursor: null };
const fraction = (time) => (time - view.start) / view.length;
const isInView = (time) => fraction(time) >= 0 && fraction(time) <= 1;
const percent = (time) => `${fraction(time) * 100}%`;
const plots = [];
const wholeRun = element("button", { className: "control", textContent: "Whole run", hidden: true });

function show(start, length) {
  view.length = clamp(length, duration / MAX_ZOOM, duration);
  view.start = clamp(start, 0, duration - view.length);
  wholeRun.hidden = view.length === duration;
  // Measured first, so that the page is laid out once.
  const widths = plots.map((plot) => plot.node.clientWidth);
  plots.forEach((plot, index) => plot.draw(widths[index]));
  all(".axis").forEach(drawAxis);
  moveCursor(view.cursor);
}

function zoom(factor) {
  const fixed = view.cursor ?? view.start + view.length / 2;
  const length = clamp(view.length / factor, duration / MAX_ZOOM, duration);
  show(fixed - fraction(fixed) * length, length);
}

function moveCursor(time) {
  view.cursor = time;
  for (const { cursor } of plots) {
    cursor.setAttribute("visibility", time !== null && isInView(time) ? "visible" : "hidden");
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, percent(time));
  }
}

function drawAxis(axis) {
  const power = 10 ** Math.floor(Math.log10(view.length / 8));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= view.length / 8);
  axis.replaceChildren();
  for (let tick = Math.ceil(view.start / step); isInView(tick * step); tick++) {
    const label = shape("text", { y: 16 }, seconds(tick * step, step));
    axis.append(shape("svg", { x: percent(tick * step) }, shape("line", { y2: 4 }), label));
  }
}

/** A kind of plot adds its `stops`, in order of time, `nearest` and `describe`. */
class Plot {
  constructor(node) {
    this.node = node;
    this.shapes = node.querySelector(".shapes");
    this.height = this.shapes.viewBox.baseVal.height;
    this.cursor = shape("line", { class: "cursor", y2: "100%" });
    this.selection = shape("rect", { class: "selection", height: "100%" });
    this.labels = shape("g", { class: "labels" });
    this.readout = element("div", { className: "readout", role: "status" });
    this.chosen = null;
    this.dragStart = null;
    node.querySelector(".overlay").append(this.labels, this.selection, this.cursor);
    node.append(this.readout);
    Object.assign(node, {
      tabIndex: 0,
      role: "application",
      onkeydown: (event) => this.press(event),
      onpointerdown: (event) => this.startDrag(event),
      onpointermove: (event) => this.hover(event),
      onpointerup: (event) => this.endDrag(event),
      onpointercancel: () => this.leave(),
      onpointerleave: () => this.leave(),
      onblur: () => this.leave(),
      ondblclick: () => show(0, duration),
    });
  }

  draw() {
    const [left, width] = [view.start, view.length].map((time) => (time / duration) * BOX);
    this.shapes.setAttribute("viewBox", `${left} 0 ${width} ${this.height}`);
    for (const mark of all(".mark", this.node)) {
      const time = Number(mark.dataset.time);
      mark.setAttribute("x", percent(time));
      mark.setAttribute("visibility", isInView(time) ? "visible" : "hidden");
    }
  }

  timeAt({ clientX }) {
    const { left, width } = this.node.getBoundingClientRect();
    return view.start + clamp((clientX - left) / width, 0, 1) * view.length;
  }

  /** Puts the cursor at a time, and reads out one of the stops. */
  point(time, chosen = this.nearest(time)) {
    if (!isInView(time)) show(time - view.length / 2, view.length);
    this.choose(chosen);
    moveCursor(time);
    this.readout.textContent = this.describe(time);
    const [room, width] = [this.node.clientWidth, this.readout.offsetWidth];
    const x = fraction(time) * room;
    this.readout.style.left = `${Math.max(x + width + 12 > room ? x - width - 12 : x + 12, 0)}px`;
  }

  choose(chosen) {
    this.chosen = chosen;
  }

  leave() {
    this.choose(null);
    this.dragStart = null;
    this.selection.setAttribute("width", 0);
    this.readout.textContent = "";
    moveCursor(null);
  }

  startDrag(event) {
    if (event.button !== 0) return;
    this.dragStart = this.timeAt(event);
    this.node.setPointerCapture(event.pointerId);
  }

  hover(event) {
    const time = this.timeAt(event);
    this.point(time, this.nearest(time, event.target));
    if (this.dragStart === null) return;
    this.selection.setAttribute("x", percent(Math.min(time, this.dragStart)));
    this.selection.setAttribute("width", percent(view.start + Math.abs(time - this.dragStart)));
  }

  endDrag(event) {
    const [from, to] = [this.dragStart, this.timeAt(event)];
    if (from === null) return;
    this.leave();
    if (Math.abs(to - from) > view.length / 200) show(Math.min(from, to), Math.abs(to - from));
  }

  press(event) {
    const last = this.stops.length - 1;
    const firstInView = () => Math.max(this.stops.findIndex(isInView), 0);
    const go = (stop) => last >= 0 && this.point(this.stops[clamp(stop, 0, last)], clamp(stop, 0, last));
    const step = (by) => go(this.chosen === null ? firstInView() : this.chosen + by);
    const action = {
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      Home: () => go(0),
      End: () => go(last),
      "+": () => zoom(2),
      "=": () => zoom(2),
      "-": () => zoom(0.5),
      0: () => show(0, duration),
      Escape: () => this.leave(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

class MemoryPlot extends Plot {
  constructor(node) {
    super(node);
    this.series = JSON.parse(node.dataset.series);
    const times = this.series.flatMap(([, changes]) => changes.map(([time]) => time));
    this.stops = [...new Set(times)].sort((a, b) => a - b);
  }

  nearest(time) {
    return this.stops.findLastIndex((stop) => stop <= time);
  }

  describe(time) {
    const lines = this.series.map(([name, changes]) => {
      // A refusal comes and goes in one instant.
      const now = changes.filter(([at]) => at === time).map(([, bytes]) => bytes);
      const bytes = Math.max(changes.findLast(([at]) => at <= time)?.[1] ?? 0, ...now);
      return bytes > 0 ? `\n${name}: ${size(bytes)}` : "";
    });
    return seconds(time, view.length / 1000) + lines.join("");
  }
}

class QueuePlot extends Plot {
  constructor(node) {
    super(node);
    this.bars = all("rect", this.shapes).map((rect) => {
      const [x, width, top, height] = ["x", "width", "y", "height"].map((name) => Number(rect.getAttribute(name)));
      const y = Math.round(top + height) - BAR_PIXELS;
      const [start, end] = [x, x + width].map((x) => Math.min((x / BOX) * duration, duration));
      // The readout takes the place of the browser's own tooltip.
      const text = rect.removeChild(rect.firstChild).textContent;
      return { rect, start, end, y, height, text };
    });
    this.stops = this.bars.map((bar) => bar.start);
  }

  draw(width) {
    super.draw();
    const free = new Map();
    this.labels.replaceChildren();
    for (const { rect, start, end, y, height, text } of this.bars) {
      const [left, right] = [start, end].map((time) => clamp(fraction(time), 0, 1) * width);
      // One command needs no lowering once it is wide enough to be told from the next.
      const shown = rect.classList.contains("single") && right - left >= 2 ? BAR_PIXELS : height;
      rect.setAttribute("height", shown);
      rect.setAttribute("y", y + BAR_PIXELS - shown);
      const [name] = text.split("\n");
      const needed = name.length * CHARACTER_PIXELS + 8;
      if (right - left >= needed && left >= (free.get(y) ?? 0)) {
        this.labels.append(shape("text", { x: left + 4, y: y + 12 }, name));
        free.set(y, left + needed);
      }
    }
  }

  nearest(time, target) {
    const reach = view.length / 200;
    const under = this.bars.findIndex((bar) => bar.rect === target);
    const near = (bar) => bar.start - reach <= time && time <= bar.end + reach;
    const index = under >= 0 ? under : this.bars.findLastIndex(near);
    return index >= 0 ? index : null;
  }

  choose(chosen) {
    this.bars[this.chosen]?.rect.classList.remove("chosen");
    this.bars[chosen]?.rect.classList.add("chosen");
    super.choose(chosen);
  }

  describe() {
    return this.bars[this.chosen]?.text ?? "";
  }
}

function addCharts() {
  plots.push(...all(".plot.memory").map((node) => new MemoryPlot(node)));
  plots.push(...all(".plot.queue").map((node) => new QueuePlot(node)));
  if (plots.length === 0) return;
  const hint = "Drag to zoom. In a chart, ← and → step through it, + and − zoom, and 0 shows the whole run.";
  plots[0].node.closest("section").append(element("p", { className: "hint", textContent: hint }));
  document.querySelector("nav").append(wholeRun);
  wholeRun.onclick = () => show(0, duration);
  onresize = () => show(view.start, view.length);
  show(0, duration);
  for (const link of all("a.call")) {
    link.onclick = (event) => {
      event.preventDefault();
      const { time } = link.dataset;
      const isMarked = (plot) => all(".mark", plot.node).some((mark) => mark.dataset.time === time);
      const plot = plots.find(isMarked) ?? plots[0];
      plot.node.scrollIntoView({ block: "center" });
      plot.node.focus();
      plot.point(Number(time));
    };
  }
}

// Tables

const FILTERED_FROM = 12;

function sortBy(heading, body) {
  const wasDescending = heading.ariaSort === "descending";
  const descends = heading.ariaSort ? !wasDescending : heading.classList.contains("number");
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (...rows) => {
    const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
    return a.dataset.value ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);
  };
  body.append(...[...body.rows].sort((a, b) => (descends ? compare(b, a) : compare(a, b))));
}

function addTableControls(frame) {
  const body = frame.querySelector("tbody");
  for (const heading of all("th", frame)) {
    const onclick = () => sortBy(heading, body);
    heading.replaceChildren(element("button", { textContent: heading.textContent, onclick }));
  }
  if (body.rows.length < FILTERED_FROM) return;
  const label = `Filter ${frame.ariaLabel.toLowerCase()}`;
  const filter = element("input", { type: "search", className: "control filter", placeholder: label, ariaLabel: label });
  filter.oninput = () => {
    const wanted = filter.value.toLowerCase();
    for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  };
  frame.before(filter);
}

addCharts();
addThemeSwitch();
all(".table").forEach(addTableControls);
