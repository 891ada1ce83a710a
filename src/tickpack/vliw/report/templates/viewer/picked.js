// The issues of one class, numbered in order. They are counted by cycle, so that a few in a long run can be found.
function pickOut({ classOf }, index) {
  const inCycle = (cycle) => {
    const issues = [];
    forEachIssue(cycle, (issue, row) => classOf(issue, row, cycle) === index && issues.push(issue));
    return issues;
  };
  const before = new Int32Array(cycles + 1);
  for (let cycle = 0, count = 0; cycle < cycles; before[++cycle] = count) {
    forEachIssue(cycle, (issue, row) => (count += classOf(issue, row, cycle) === index));
  }
  const cycleOfNumber = (number) => lastAtMost(before, number);
  return {
    index, before, inCycle, cycleOfNumber,
    count: before[cycles],
    issue: (number) => inCycle(cycleOfNumber(number))[number - before[cycleOfNumber(number)]],
    countBefore: (issue) => before[cycleOf(issue)] + inCycle(cycleOf(issue)).filter((other) => other < issue).length,
    has: (issue) => inCycle(cycleOf(issue)).includes(issue),
  };
}
