"""In an element-wise `while_loop`, let a finished element run on in the parts of its state that nobody reads later.

Each step ends with `select(going, new, old)` for each part. That matters only if a finished element's word can reach a
result. Finished elements cannot fault, whatever they hold.
"""

from collections.abc import Iterator

from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, Repeat, has_branches, reachable
from tickpack.vliw.ir.timeline import Timeline


def unmask(graph: Graph) -> Graph:
    if not has_branches(graph):
        return graph
    timeline = Timeline(graph)
    needless = {select for repeat in timeline.repeats.values() for select in _needless_selects(repeat, timeline)}
    if not needless:
        return graph
    return graph.rewrite(lambda node, args: args[1] if node in needless else graph.builder.like(node, args))


def _needless_selects(repeat: Repeat, timeline: Timeline) -> Iterator[Node]:
    if repeat.body or not repeat.again or (length := repeat.again.length) == 1:
        return
    changing = [node for node in reachable(repeat.following) if timeline.ready[node] == timeline.time[repeat.entry]]
    if not _keep_elements_apart(set(changing), length):
        return
    masks: set[Node] = set()  # 0 for the elements that have finished
    for node in changing:
        is_flag = node.op == "carried" and node.data == (repeat.entry, len(repeat.initial) - 1)
        if is_flag or (node.op in ("bounded", "&") and not masks.isdisjoint(node.args)):
            masks.add(node)

    results = [node for node in timeline.ready if node.op == "result" and node.data[0] == repeat.entry]
    pending, read_when_finished = [repeat.following[node.data[1]] for node in results], set()
    while pending:
        if (node := pending.pop()) not in read_when_finished and node not in masks:
            read_when_finished.add(node)
            if node.op == "carried" and node.data[0] == repeat.entry:
                pending.append(repeat.following[node.data[1]])
            else:
                pending += node.args[2:] if node.op == "select" and node.args[0] in masks else node.args
    yield from (n for n in changing if n.op == "select" and n.args[0] in masks and n not in read_when_finished)


def _keep_elements_apart(changing: set[Node], length: int) -> bool:
    def is_lane_by_lane(node: Node) -> bool:
        return node.op in (*ELEMENTWISE, "bounded", "carried") or (node.op == "gather" and node.args[0] not in changing)

    return all(node.length == length and is_lane_by_lane(node) for node in changing)
