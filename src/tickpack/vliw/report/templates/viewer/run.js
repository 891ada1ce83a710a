// The run's data. A row is a slot of the program; an issue is one execution of a row.
const data = JSON.parse(document.getElementById("data").textContent);

async function unpack(text) {
  const packed = await (await fetch(`data:;base64,${text}`)).blob();
  return new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")));
}

async function unpackIntegers(text) {
  const planes = new Uint8Array(await (await unpack(text)).arrayBuffer());
  const n = planes.length / 4;
  const values = new Int32Array(n);
  for (let i = 0; i < n; i++) {
    values[i] = planes[i] | (planes[n + i] << 8) | (planes[2 * n + i] << 16) | (planes[3 * n + i] << 24);
  }
  return values;
}

// 0, then the total after each value.
function runningTotals(values) {
  const totals = new Int32Array(values.length + 1);
  for (let i = 0; i < values.length; i++) totals[i + 1] = totals[i] + values[i];
  return totals;
}

const run = {};
for (const [name, text] of Object.entries(data.arrays)) run[name] = await unpackIntegers(text);
const assembly = (await (await unpack(data.assembly)).text()).split("\n");
const path = runningTotals(run.pathStep).subarray(1);
const cycles = path.length;
const firstRow = runningTotals(run.bundleSize);
const firstIssue = runningTotals(path.map((bundle) => run.bundleSize[bundle]));
const firstProducer = runningTotals(run.producerCount);

// The last cycle at which these running totals have not passed `value`.
function lastAtMost(totals, value) {
  let low = 0;
  for (let high = cycles; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (totals[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

const cycleOf = (issue) => lastAtMost(firstIssue, issue);
const rowIn = (cycle, issue) => firstRow[path[cycle]] + issue - firstIssue[cycle];
const rowOf = (issue) => rowIn(cycleOf(issue), issue);

function forEachIssue(cycle, visit) {
  const start = firstRow[path[cycle]];
  for (let i = 0; i < run.bundleSize[path[cycle]]; i++) visit(firstIssue[cycle] + i, start + i, cycle);
}

const isDetailed = (issue) => issue < run.ready.length;
const resolve = (here, reference) => (reference < 0 ? ~reference : here - reference);
const readyCycle = (issue, cycle) => resolve(cycle, run.ready[issue]);

function producersOf(issue) {
  if (!isDetailed(issue)) return [];
  const references = run.producer.subarray(firstProducer[issue], firstProducer[issue + 1]);
  return Array.from(references, (reference) => resolve(issue, reference));
}

function consumersOf(issue) {
  const consumers = [];
  for (let later = issue + 1; isDetailed(later); later++) {
    for (let edge = firstProducer[later]; edge < firstProducer[later + 1]; edge++) {
      if (resolve(later, run.producer[edge]) === issue) consumers.push(later);
    }
  }
  return consumers;
}
