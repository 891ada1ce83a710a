"""Grows whole trees, without recursion: depth first or, under a limit on leaves, best first."""

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import prefetch, span
from tickpack.trees.grow.criteria import summarise
from tickpack.trees.grow.leaves import draw_targets, is_pure, weigh
from tickpack.trees.grow.pool import IN_ORDER
from tickpack.trees.grow.sparse import END, SIZE, START
from tickpack.trees.grow.split import split_node
from tickpack.trees.grow.state import Grown, Inputs, Rules, Targets, Workspace, label_of, make_sample

DRAFTS_AHEAD = 16


@entry
def grow_trees(
    inputs: Inputs, targets: Targets, rules: Rules, work: Workspace, seeds: Array, weights: Array, out: Grown
) -> tuple[int, int]:
    """Grow a tree for each seed, on its row of `weights` or on the only one. Returns the nodes and values written."""
    n_nodes, n_values = 0, 0
    for tree in range(len(seeds)):
        n_rows, total_weight = _start_tree(inputs, targets, work, seeds[tree], weights[min(tree, len(weights) - 1)])
        n_drafts = _grow_drafts(inputs, targets, rules, work, n_rows, total_weight)
        if rules.cost_per_leaf > 0:
            _prune(work, n_drafts, rules.cost_per_leaf * total_weight)
        out.roots[tree] = n_nodes
        n_nodes, n_values = _write_tree(targets, rules, work, out, n_nodes, n_values)
    return n_nodes, n_values


@inner
def _start_tree(inputs: Inputs, targets: Targets, work: Workspace, seed: int, weights: Array) -> tuple[int, float]:
    work.random[0] = seed
    for feature in range(inputs.n_features):
        work.pool[feature], work.columns[feature].length = feature, 0
    work.copied[START] = work.copied[END] = work.copied[SIZE] = 0
    n_rows, total_weight = 0, 0.0
    for row in targets.order:
        work.weights[row] = weights[row]
        work.samples[0, n_rows] = make_sample(row, targets.label[row])
        n_rows += weights[row] > 0
        total_weight += weights[row]
    return n_rows, total_weight


@inner
def _start_draft(draft: Array, start: int, end: int, depth: int, constants: int) -> None:
    draft.start, draft.end, draft.depth, draft.side = start, end, depth, depth & 1
    draft.constants, draft.child = constants, 0


@inner
def _grow_drafts(inputs: Inputs, targets: Targets, rules: Rules, work: Workspace, n_rows: int, weight: float) -> int:
    """The queue holds a stack of nodes to look at and, further on, a heap of those whose split waits its turn."""
    drafts, queue, heap = work.drafts, work.queue, work.queue[n_rows:]
    min_weight, min_gain = rules.min_weight_share * weight, rules.min_gain_share * weight
    is_sparse = len(inputs.sparse_starts) > 0
    takes_all = rules.max_features >= inputs.n_features and not is_sparse
    _start_draft(drafts[0], 0, n_rows, 0, IN_ORDER if takes_all else 0)
    queue[0] = 0
    n_drafts, n_stacked, n_waiting = 1, 1, 0
    while n_stacked or (n_waiting and n_drafts < 2 * rules.max_leaves - 1):
        if n_stacked:
            n_stacked -= 1
            index = queue[n_stacked]
            draft = drafts[index]
            if not _may_split(rules, work, draft, min_weight):
                continue
            if not split_node(inputs, targets, rules, work, draft, min_weight) or draft.gain < min_gain:
                continue
            if rules.max_leaves:
                # Other branches reorder the pool before this one goes on.
                draft.constants = min(draft.constants, 0)
                _push(drafts, heap, n_waiting, index)
                n_waiting += 1
                continue
        else:
            n_waiting -= 1
            index = _pop(drafts, heap, n_waiting)
        parent = drafts[index]
        parent.child = n_drafts
        _start_draft(drafts[n_drafts], parent.start, parent.middle, parent.depth + 1, parent.constants)
        _start_draft(drafts[n_drafts + 1], parent.middle, parent.end, parent.depth + 1, parent.constants)
        # The larger side of sparse rows goes next, while its parent's copy of them still stands.
        is_left_next = is_sparse and parent.middle - parent.start > parent.end - parent.middle
        for child in n_drafts + is_left_next, n_drafts + 1 - is_left_next:
            queue[n_stacked] = child
            n_stacked += drafts[child].end - drafts[child].start >= rules.min_rows_split
        n_drafts += 2
    return n_drafts


@inner
def _may_split(rules: Rules, work: Workspace, draft: Array, min_weight: float) -> bool:
    samples = span(work.samples[draft.side], draft.start, draft.end)
    if len(samples) < rules.min_rows_split or draft.depth >= rules.max_depth or is_pure(samples):
        return False
    return min_weight == 0 or weigh(work, samples) >= 2 * min_weight


@inner
def _push(drafts: Array, heap: Array, place: int, index: int) -> None:
    """Put a draft into the empty `place`, or above it, in a heap that has the largest gain on top."""
    while place and drafts[heap[(place - 1) // 2]].gain < drafts[index].gain:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = index


@inner
def _pop(drafts: Array, heap: Array, last: int) -> int:
    best, place = heap[0], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and drafts[heap[child + 1]].gain > drafts[heap[child]].gain
        heap[place], place = heap[child], child
    _push(drafts, heap, place, heap[last])
    return int(best)


@inner
def _prune(work: Workspace, n_drafts: int, cost_per_leaf: float) -> None:
    """Minimal cost-complexity pruning: from the leaves up, drop each subtree that gains less than its leaves cost."""
    profit = span(work.block[0], 0, n_drafts)  # runs on through the block's next rows
    for index in range(n_drafts - 1, -1, -1):
        draft = work.drafts[index]
        profit[index] = 0.0
        if draft.child:
            profit[index] = max(0.0, draft.gain - cost_per_leaf + profit[draft.child] + profit[draft.child + 1])
            draft.child *= profit[index] > 0
        else:
            for i in range(draft.start, draft.end):  # so that any ancestor that becomes a leaf finds its rows
                work.samples[1 - draft.side, i] = work.samples[draft.side, i]


@inner
def _write_tree(
    targets: Targets, rules: Rules, work: Workspace, out: Grown, root: int, n_values: int
) -> tuple[int, int]:
    """Append the drafts breadth first, which keeps the top of the tree in few cache lines."""
    work.queue[0] = 0
    place, n_queued = 0, 1
    while place < n_queued:
        draft, at = work.drafts[work.queue[place]], np.uint64(root + place)
        if place + 2 * DRAFTS_AHEAD < n_queued:
            prefetch(work.drafts, work.queue[place + 2 * DRAFTS_AHEAD])
            later = work.drafts[work.queue[place + DRAFTS_AHEAD]]
            prefetch(work.samples[later.side], later.start)
        node, known = out.nodes[at], out.statistics[at]
        known.rows = draft.end - draft.start
        if draft.child:
            node.threshold, node.feature, node.jump = draft.threshold, draft.feature, n_queued - place
            out.missing_right[at], out.value_index[at] = draft.missing_right, 0
            known.weight, known.loss = draft.weight, draft.gain * rules.loss_unit
            work.queue[n_queued], work.queue[n_queued + 1] = draft.child, draft.child + 1
            n_queued += 2
        else:
            samples = span(work.samples[draft.side], draft.start, draft.end)
            node.threshold, node.feature, node.jump = np.inf, 0, 0
            out.missing_right[at], out.value_index[at] = False, label_of(samples[0])
            known.weight, known.loss = weigh(work, samples), 0.0
            if not is_pure(samples):
                loss = summarise(rules.loss, targets, work, samples, known.weight, out.values[n_values])
                draw_targets(work, samples, known.weight, out.leaf_targets[n_values])
                out.value_index[at], known.loss = len(targets.table) + n_values, loss * rules.loss_unit
                n_values += 1
        place += 1
    return root + n_queued, n_values
