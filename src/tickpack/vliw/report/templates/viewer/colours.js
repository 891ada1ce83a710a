// Each way of colouring sorts issues into classes: `classOf` gives an index into `classes`.
const GREY = "#9aa3ae";
const MOST_CLASSES = 300;
const probe = new OffscreenCanvas(1, 1).getContext("2d");

function rgbOf(css) {
  probe.fillStyle = css; // reads back as #rrggbb
  return [1, 3, 5].map((at) => parseInt(probe.fillStyle.slice(at, at + 2), 16));
}

const colourClass = (label, css) => ({ label, css, rgb: rgbOf(css) });

// Middle tones, which show on a light page and a dark one. Greys stand for what the compiler added.
const tones = (hues, saturations, lightnesses) =>
  hues.flatMap((h) => saturations.flatMap((s) => lightnesses.map((l) => `hsl(${h} ${s}% ${l}%)`)));
const BRIGHT = tones(Array.from({ length: 36 }, (_, n) => n * 10), [40, 60, 80], [34, 46, 58, 70]);
const MUTED = tones([215, 35, 130, 300], [0, 6, 12], [30, 38, 46, 54, 62, 70, 78]);

// Gives out the palette, then whichever colour is farthest from all that it has given.
function colourSupply() {
  const offer = (colours) => colours.map((css) => ({ css, rgb: rgbOf(css), distance: Infinity }));
  const [palette, bright, muted] = [data.palette.filter((css, index) => index !== 7), BRIGHT, MUTED].map(offer);
  const farthest = (colours) => colours.reduce((best, colour) => (colour.distance > best.distance ? colour : best));
  const avoid = ({ css, rgb }) => {
    for (const other of [...bright, ...muted]) {
      other.distance = Math.min(other.distance, Math.hypot(...rgb.map((value, at) => value - other.rgb[at])));
    }
    return css;
  };
  palette.forEach(avoid);
  return (isMuted) => avoid(isMuted ? farthest(muted) : (palette.shift() ?? farthest(bright)));
}

// Classes for the values of a column, the commonest first. Past MOST_CLASSES, the rest are one class.
function byColumn(column, describe, isMuted = () => false) {
  const counts = new Map();
  for (const value of column) counts.set(value, (counts.get(value) ?? 0) + 1);
  const values = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const ranks = new Map(values.map((value, rank) => [value, Math.min(rank, MOST_CLASSES)]));
  const classByRow = column.map((value) => ranks.get(value));
  const nextColour = colourSupply();
  const classes = values.slice(0, MOST_CLASSES).map((value) => colourClass(describe(value), nextColour(isMuted(value))));
  if (values.length > MOST_CLASSES) classes.push(colourClass(`${values.length - MOST_CLASSES} others`, nextColour(true)));
  return { classes, classOf: (issue, row) => classByRow[row] };
}

const describeSource = (index) => `${data.sources[index].label}  ${data.sources[index].text}`.trim();
const describeGroup = (group) => (group < 0 ? "shared set-up" : `element group ${group}`);
const WAIT_CLASSES = { "issued when ready": "#3f9b6d", "1 to 3 cycles": "#a5c05a", "4 to 15": "#e8c547",
                       "16 to 63": "#e08a2c", "64 or more": "#c9504a", "no operand to wait for, or unknown": GREY };

const fromSource = {
  "source line": () => byColumn(run.charged, describeSource, (source) => data.sources[source].overhead),
  "element group": () => byColumn(run.group, describeGroup, (group) => group < 0),
};

const colourings = {
  ...(data.sources.some((source) => source.label) ? fromSource : {}),
  operation: () =>
    byColumn(run.kind.map((kind) => data.operations.indexOf(data.operations[kind])), (kind) => data.operations[kind]),
  "wait after ready": () => ({
    classes: Object.entries(WAIT_CLASSES).map(([label, css]) => colourClass(label, css)),
    classOf: (issue, row, cycle) =>
      run.producerCount[issue] ? Math.min(4, (33 - Math.clz32(cycle - readyCycle(issue, cycle))) >> 1) : 5,
  }),
  "critical chain": () => {
    const chain = new Set(run.chain);
    return {
      classes: [colourClass("on the critical chain", "#c9504a"), colourClass("not on it", GREY)],
      classOf: (issue) => (chain.has(issue) ? 0 : 1),
      pickedAtFirst: 0,
    };
  },
};
