// The mouse, the keys, and the two panels. Text goes in through textContent alone, so it stays text.
const byId = (id) => document.getElementById(id);
const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent }, more);
const LEAST_SPAN = 4;
const SPAN_TO_READ = 48;
const MOST_LEGEND_ENTRIES = 300;

let frame = 0;
function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

const allowedSpan = (span) => Math.min(Math.max(span, LEAST_SPAN), Math.max(cycles, 1));

function show(start, span = view.span) {
  view.span = allowedSpan(span);
  view.start = Math.max(0, Math.min(start, cycles - view.span));
  redraw();
}

const centreOn = (cycle, span = view.span) => show(cycle + 0.5 - span / 2, span);

function zoom(factor, pivot = view.start + view.span / 2) {
  const span = allowedSpan(view.span * factor);
  show(pivot - ((pivot - view.start) * span) / view.span, span);
}

function links(heading, issues) {
  const buttons = issues.slice(0, MOST_LINKS).map((issue) => {
    const [cycle, row] = [cycleOf(issue), rowOf(issue)];
    const onclick = () => {
      select(issue);
      if (cycle < view.start || cycle >= view.start + view.span) centreOn(cycle);
    };
    return element("button", `cycle ${thousands(cycle)}, ${data.tracks[run.track[row]]}: ${assembly[row]}`, { onclick });
  });
  const list = element("div", "", { id: heading.toLowerCase() });
  list.append(element("b", `${heading} (${thousands(issues.length)})`, { className: list.id }), ...buttons);
  return list;
}

function select(issue) {
  const [cycle, row] = [cycleOf(issue), rowOf(issue)];
  const [producers, consumers] = [producersOf(issue), consumersOf(issue)];
  view.selection = { issue, producers, consumers, related: new Set([issue, ...producers, ...consumers]) };
  const ready = isDetailed(issue) ? `Ready in cycle ${thousands(readyCycle(issue, cycle))}, issued` : "Issued";
  const parts = [
    element("b", `${data.tracks[run.track[row]]}: ${assembly[row]}`),
    element("p", `${ready} in cycle ${thousands(cycle)} (bundle ${thousands(path[cycle])}).`),
  ];
  const source = [...new Set([run.charged[row], run.line[row]].map(describeSource))].filter(Boolean);
  if (source.length) parts.push(element("p", `${source.join(", for ")}  (${describeGroup(run.group[row])})`));
  if (isDetailed(issue)) parts.push(links("Producers", producers), links("Consumers", consumers));
  byId("details").replaceChildren(...parts);
  redraw();
}

const hint = byId("details").firstElementChild;
function deselect() {
  view.selection = null;
  byId("details").replaceChildren(hint);
  redraw();
}

function recolour() {
  Object.assign(view, { colouring: colourings[byId("colour").value](), emphasis: null });
  const entries = view.colouring.classes.slice(0, MOST_LEGEND_ENTRIES).map(({ label, css }, index) => {
    const entry = element("button", label, { title: "Show only this" });
    entry.prepend(element("i", "", { style: `background: ${css}` }));
    entry.onclick = () => {
      view.emphasis = view.emphasis === index ? null : index;
      entries.forEach((other, at) => other.setAttribute("aria-pressed", at === view.emphasis));
      redraw();
    };
    return entry;
  });
  byId("legend").replaceChildren(...entries);
  redraw();
}

let drag = null;
schedule.onpointerdown = (event) => {
  drag = { x: event.offsetX, start: view.start, moved: false };
  schedule.setPointerCapture(event.pointerId);
};
schedule.onpointermove = (event) => {
  if (!drag) return;
  drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
  if (drag.moved) show(drag.start - ((event.offsetX - drag.x) / plotWidth()) * view.span);
};
schedule.onpointerup = (event) => {
  const cycle = Math.floor(cycleAt(event.offsetX));
  if (drag && !drag.moved && event.offsetX >= MARGIN && cycle < cycles) {
    deselect();
    forEachIssue(cycle, (issue, row) => run.track[row] === Math.floor(event.offsetY / ROW) && select(issue));
  }
  drag = null;
};
schedule.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 400), cycleAt(event.offsetX));
  show(view.start + (event.deltaX / plotWidth()) * view.span);
}, { passive: false });

const keys = {
  ArrowLeft: () => show(view.start - view.span / 5),
  ArrowRight: () => show(view.start + view.span / 5),
  Escape: deselect,
  "+": () => zoom(0.5),
  "-": () => zoom(2),
};
schedule.onkeydown = (event) => keys[event.key]?.();
overview.onpointerdown = overview.onpointermove = (event) => {
  if (event.buttons) centreOn(((event.offsetX - MARGIN) / plotWidth()) * cycles);
};
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = () => show(0, cycles);
byId("go").onchange = (event) => centreOn(Number(event.target.value), Math.min(view.span, SPAN_TO_READ));
byId("colour").append(...Object.keys(colourings).map((name) => new Option(name)));
byId("colour").onchange = recolour;
addEventListener("resize", drawAfresh);
recolour();
drawAfresh();
