// The mouse, the keys, and the two panels. Text goes in through textContent alone, so it stays text.
const byId = (id) => document.getElementById(id);
const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent }, more);
const LEAST_SPAN = 1;
const SPAN_TO_READ = 48;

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
const goTo = (cycle) => centreOn(cycle, Math.min(view.span, SPAN_TO_READ));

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
  byId("details").scrollTop = 0;
  showPlace();
  redraw();
}

const hint = byId("details").firstElementChild;
function deselect() {
  view.selection = null;
  byId("details").replaceChildren(hint);
  showPlace();
  redraw();
}

function showPlace() {
  const { picked, selection } = view;
  byId("stepper").hidden = !picked;
  if (!picked) return;
  const place = selection && picked.has(selection.issue) ? `${thousands(picked.countBefore(selection.issue) + 1)} of ` : "";
  byId("place").textContent = `${place}${thousands(picked.count)} picked out`;
}

function pick(index = view.colouring.pickedAtFirst) {
  view.picked = index === undefined ? null : pickOut(view.colouring, index);
  [...byId("legend").children].forEach((entry, at) => entry.setAttribute("aria-pressed", at === index));
  showPlace();
  redraw();
}

// To the next picked issue, or the previous, from the selected one or else the left of the view. The ends join.
function step(forwards) {
  const { picked, selection } = view;
  if (!picked?.count) return;
  const before = selection ? picked.countBefore(selection.issue) : picked.before[Math.floor(view.start)];
  const number = forwards ? before + Number(Boolean(selection) && picked.has(selection.issue)) : before - 1;
  const issue = picked.issue((number + picked.count) % picked.count);
  select(issue);
  goTo(cycleOf(issue));
}

function recolour() {
  view.colouring = colourings[byId("colour").value]();
  const entries = view.colouring.classes.map(({ label, css }, index) => {
    const onclick = () => pick(view.picked?.index === index ? undefined : index);
    const entry = element("button", label, { title: "Pick these out", onclick });
    entry.prepend(element("i", "", { style: `background: ${css}` }));
    return entry;
  });
  byId("legend").replaceChildren(...entries);
  byId("legend").scrollTop = 0;
  pick();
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
  Escape: () => {
    deselect();
    pick();
  },
  "+": () => zoom(0.5),
  "=": () => zoom(0.5), // the same key, without Shift
  "-": () => zoom(2),
  n: () => step(true),
  p: () => step(false),
};
addEventListener("keydown", (event) => {
  const isTyping = event.target === byId("go") && event.key !== "Escape";
  if (!keys[event.key] || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
overview.onpointerdown = overview.onpointermove = (event) => {
  if (event.buttons) centreOn(((event.offsetX - MARGIN) / plotWidth()) * cycles);
};
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = () => show(0, cycles);
byId("next").onclick = keys.n;
byId("previous").onclick = keys.p;
byId("go").onchange = () => byId("go").value && goTo(Number(byId("go").value));
byId("toolbar").onsubmit = (event) => {
  event.preventDefault();
  byId("go").onchange();
  schedule.focus({ preventScroll: true });
};
byId("colour").append(...Object.keys(colourings).map((name) => new Option(name)));
byId("colour").onchange = recolour;
addEventListener("resize", drawAfresh);
matchMedia("(prefers-color-scheme: dark)").onchange = drawAfresh;
recolour();
drawAfresh();
