// Drawing costs the same however long the run is: a column of pixels samples at most SAMPLES cycles.
const SAMPLES = 7;
const MARGIN = 58;
const AXIS = 18;
const STRIP = 16;
const LEAST_MARK = 3;
const MOST_LINKS = 100;
const SHORT_NAMES = { multiply_add: "*+", vbroadcast: "bc", load: "ld", load_offset: "ld", vload: "vld", store: "st",
                      vstore: "vst", select: "?", vselect: "v?", const: "k", add_imm: "+k" };
const ROW = Math.max(2, Math.min(26, Math.floor(400 / data.tracks.length)));
const GRID = ROW * data.tracks.length;

const overview = document.getElementById("overview");
const schedule = document.getElementById("schedule");
const view = { width: 0, start: 0, span: Math.max(cycles, 1), colouring: null, picked: null, selection: null };

const theme = {};
function readTheme() {
  const style = getComputedStyle(document.body);
  for (const name of ["paper", "ink", "faint", "panel", "producer", "consumer"]) {
    theme[name] = style.getPropertyValue(`--${name}`).trim();
  }
}

const plotWidth = () => view.width - MARGIN;
const xOf = (cycle) => MARGIN + ((cycle - view.start) / view.span) * plotWidth();
const cycleAt = (x) => view.start + ((x - MARGIN) / plotWidth()) * view.span;
const thousands = (number) => number.toLocaleString("en");

// Sizing a canvas is slow, so it is done only when the window changes.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: "12px ui-monospace, monospace", textBaseline: "middle" });
}

const overviewScale = () => plotWidth() / Math.max(cycles, 1);

function drawOverview() {
  const { step, use, live_scratch: live } = data.timeline;
  const strips = [...Object.entries(use), ["scratch", live.map((words) => words / data.scratch)]];
  const context = prepare(overview, strips.length * STRIP);
  const scale = overviewScale();
  const edge = (point) => Math.round(MARGIN + point * step * scale);
  strips.forEach(([name, shares], index) => {
    const bottom = (index + 1) * STRIP - 1;
    context.fillStyle = theme.panel;
    context.fillRect(MARGIN, bottom, plotWidth(), 2 - STRIP);
    context.fillStyle = theme.faint;
    context.fillText(name, 0, bottom - STRIP / 2 + 1);
    shares.forEach((share, at) => context.fillRect(edge(at), bottom, edge(at + 1) - edge(at), share * (2 - STRIP)));
  });
}

// How much of its colour an issue shows.
function strength(issue, index) {
  if (view.picked && view.picked.index !== index) return 0.15;
  return !view.selection || view.selection.related.has(issue) ? 1 : 0.7;
}

function drawCells(context, first, last) {
  const columns = Math.min(last - first, Math.ceil(plotWidth()));
  const perColumn = (last - first) / columns;
  const samples = Math.min(SAMPLES, Math.ceil(perColumn));
  const { classes, classOf } = view.colouring;
  const empty = rgbOf(theme.panel);
  const shades = new Float32Array(columns * data.tracks.length * 3);
  for (let sample = 0; sample < columns * samples; sample++) {
    const column = Math.floor(sample / samples);
    forEachIssue(first + Math.floor((sample * perColumn) / samples), (issue, row, cycle) => {
      const index = classOf(issue, row, cycle);
      const weight = strength(issue, index) / samples;
      const at = (run.track[row] * columns + column) * 3;
      for (let hue = 0; hue < 3; hue++) shades[at + hue] += (classes[index].rgb[hue] - empty[hue]) * weight;
    });
  }
  const image = new ImageData(columns, data.tracks.length);
  for (let i = 0; i < image.data.length; i++) image.data[i] = i % 4 === 3 ? 255 : empty[i % 4] + shades[i - (i >> 2)];
  const bitmap = new OffscreenCanvas(columns, data.tracks.length);
  bitmap.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(bitmap, xOf(first), 0, xOf(last) - xOf(first), GRID);
}

// Where cells are too narrow to see, marks stand for the picked ones. These sample the picked issues, so none is missed.
function drawMarks(context) {
  if (plotWidth() / view.span >= LEAST_MARK) return;
  const { index, before, inCycle, cycleOfNumber } = view.picked;
  const countAt = (x) => before[Math.min(Math.round(cycleAt(Math.min(x, view.width))), cycles)];
  context.fillStyle = view.colouring.classes[index].css;
  for (let x = MARGIN; x < view.width; x += LEAST_MARK) {
    const [first, count] = [countAt(x), countAt(x + LEAST_MARK) - countAt(x)];
    const tracks = new Set();
    for (let sample = 0, samples = Math.min(count, SAMPLES); sample < samples; sample++) {
      const cycle = cycleOfNumber(first + Math.floor((sample * count) / samples));
      for (const issue of inCycle(cycle)) tracks.add(run.track[rowIn(cycle, issue)]);
    }
    for (const track of tracks) context.fillRect(x, track * ROW, LEAST_MARK, ROW);
  }
}

// The most that fits in so many characters. A word is never cut, as half of an address reads as another.
function cellLabel(row, room) {
  const [text, operation] = [assembly[row], data.operations[run.kind[row]]];
  if (text.length <= room) return text;
  const words = text.slice(0, text.lastIndexOf(" ", room - 2) + 1);
  if (words.includes(operation)) return `${words}…`;
  return [operation, SHORT_NAMES[operation], "…"].find((name) => name?.length <= room) ?? "";
}

function drawCellLabels(context, first, last) {
  const width = plotWidth() / view.span;
  if (width < 5) return;
  context.fillStyle = theme.paper;
  for (let cycle = first; cycle < last; cycle++) context.fillRect(xOf(cycle), 0, 1, GRID);
  if (ROW < 11) return;
  data.tracks.forEach((name, track) => context.fillRect(MARGIN, track * ROW, plotWidth(), 1));
  const { classes, classOf } = view.colouring;
  const characterWidth = context.measureText("0").width;
  for (let cycle = first; cycle < last && width >= 2 * characterWidth + 2; cycle++) {
    const [left, right] = [Math.max(xOf(cycle), MARGIN) + 2, Math.min(xOf(cycle + 1), view.width)];
    forEachIssue(cycle, (issue, row) => {
      const index = classOf(issue, row, cycle);
      const [red, green, blue] = classes[index].rgb;
      const onColour = 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#000" : "#fff";
      context.fillStyle = strength(issue, index) === 1 ? onColour : theme.ink;
      context.fillText(cellLabel(row, Math.floor((right - left) / characterWidth)), left, (run.track[row] + 0.5) * ROW + 1);
    });
  }
}

function drawSelection(context) {
  const width = Math.max(plotWidth() / view.span, 3);
  const cell = (issue) => [xOf(cycleOf(issue)), run.track[rowOf(issue)] * ROW];
  const { issue, producers, consumers } = view.selection;
  const [x, y] = cell(issue);
  const marks = [[theme.producer, producers], [theme.consumer, consumers], [theme.ink, [issue]]];
  for (const [colour, issues] of marks) {
    context.beginPath();
    for (const [otherX, otherY] of issues.slice(0, MOST_LINKS).map(cell)) {
      context.rect(otherX, otherY, width, ROW);
      if (otherX < MARGIN || otherX > view.width) continue;
      context.moveTo(x + width / 2, y + ROW / 2);
      context.lineTo(otherX + width / 2, otherY + ROW / 2);
    }
    Object.assign(context, { strokeStyle: theme.paper, lineWidth: 5 }).stroke();
    Object.assign(context, { strokeStyle: colour, lineWidth: 2 }).stroke();
  }
}

function drawAxes(context) {
  context.clearRect(0, 0, MARGIN, GRID);
  context.fillStyle = theme.ink;
  let top = 0;
  for (const { name, slots } of data.engines) {
    context.fillRect(0, top, MARGIN + plotWidth(), 1);
    context.fillText(name, 0, top + (slots * ROW) / 2 + 1);
    top += slots * ROW;
  }
  context.fillRect(0, top, MARGIN + plotWidth(), 1);
  context.fillText("cycle", 0, GRID + AXIS / 2 + 2);
  const rough = Math.max(1, (view.span * 90) / plotWidth());
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  for (let cycle = Math.ceil(view.start / step) * step; cycle < view.start + view.span; cycle += step) {
    context.fillRect(xOf(cycle), GRID, 1, 6);
    const fits = xOf(cycle) + 3 + context.measureText(thousands(cycle)).width <= view.width;
    if (fits) context.fillText(thousands(cycle), xOf(cycle) + 3, GRID + AXIS / 2 + 2);
  }
}

function draw() {
  const context = schedule.getContext("2d");
  context.clearRect(0, 0, view.width, GRID + AXIS);
  const first = Math.floor(view.start);
  const last = Math.min(cycles, Math.ceil(view.start + view.span));
  if (last > first) {
    drawCells(context, first, last);
    drawCellLabels(context, first, last);
    if (view.picked) drawMarks(context);
  }
  if (view.selection) drawSelection(context);
  drawAxes(context);
  const [left, width] = [MARGIN + view.start * overviewScale(), view.span * overviewScale()];
  document.getElementById("brush").style.cssText = `left: ${left}px; width: ${width}px`;
  document.getElementById("range").textContent = `Cycles ${thousands(first)} to ${thousands(Math.max(last - 1, 0))}`;
}

function drawAfresh() {
  readTheme();
  view.width = schedule.clientWidth;
  prepare(schedule, GRID + AXIS);
  drawOverview();
  draw();
}
