// Each way of colouring sorts issues into classes: `classOf` gives an index into `classes`.
const GREY = "#b4bcc6";

function colourClass(label, css) {
  const probe = new OffscreenCanvas(1, 1).getContext("2d");
  probe.fillStyle = css; // reads back as #rrggbb
  return { label, css, rgb: [1, 3, 5].map((at) => parseInt(probe.fillStyle.slice(at, at + 2), 16)) };
}

const BRIGHT = data.palette.filter((css, index) => index !== 7); // grey stands for overhead
const distinctColour = (index) => BRIGHT[index] ?? `hsl(${(index * 137.5) % 360} 50% ${46 + (index % 3) * 9}%)`;

// Classes for the values of a column, the commonest first.
function byColumn(column, describe, colourOf) {
  const counts = new Map();
  for (const value of column) counts.set(value, (counts.get(value) ?? 0) + 1);
  const values = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const ranks = new Map(values.map((value, rank) => [value, rank]));
  const classByRow = column.map((value) => ranks.get(value));
  return {
    classes: values.map((value, rank) => colourClass(describe(value), colourOf(value, rank))),
    classOf: (issue, row) => classByRow[row],
  };
}

const describeSource = (index) => `${data.sources[index].label}  ${data.sources[index].text}`.trim();
const describeGroup = (group) => (group < 0 ? "shared set-up" : `element group ${group}`);
const WAIT_CLASSES = { "issued when ready": "#3f9b6d", "1 to 3 cycles": "#a5c05a", "4 to 15": "#e8c547",
                       "16 to 63": "#e08a2c", "64 or more": "#c9504a", "no operand to wait for, or unknown": GREY };

const fromSource = {
  "source line": () =>
    byColumn(run.charged, describeSource, (source, rank) =>
      data.sources[source].overhead ? `hsl(215 10% ${25 + (rank % 4) * 13}%)` : distinctColour(rank)),
  "element group": () => byColumn(run.group, describeGroup, (group) => (group < 0 ? GREY : distinctColour(group))),
};

const colourings = {
  ...(data.sources.some((source) => source.label) ? fromSource : {}),
  operation: () =>
    byColumn(run.kind.map((kind) => data.operations.indexOf(data.operations[kind])),
             (kind) => data.operations[kind], (kind, rank) => distinctColour(rank)),
  "wait after ready": () => ({
    classes: Object.entries(WAIT_CLASSES).map(([label, css]) => colourClass(label, css)),
    classOf: (issue, row, cycle) =>
      run.producerCount[issue] ? Math.min(4, (33 - Math.clz32(cycle - readyCycle(issue, cycle))) >> 1) : 5,
  }),
  "critical chain": () => {
    const chain = new Set(run.chain);
    return {
      classes: [colourClass("on the critical chain", "#c9504a"), colourClass("not on it", "#d5dae1")],
      classOf: (issue) => (chain.has(issue) ? 0 : 1),
    };
  },
};
