"""Compute only the words that views want."""

from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, Strided
from tickpack.vliw.opt.uses import all_nodes, find_users

_SHORT_ROW = 5


def narrow_to_views(graph: Graph) -> Graph:
    """Where only views of elementwise work are used, do the work on views of its operands."""
    builder, wanted = graph.builder, _wanted_views(graph)
    narrowed: dict[tuple[Node, Strided], Node] = {}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "view" and node.args[0] in wanted:
            return narrowed[node.args[0], node.data]
        if node not in wanted:
            return builder.like(node, args)
        whole = int(node.op == "gather")
        for where in wanted[node]:
            parts = [
                narrowed[old, where] if old in wanted else new if new.length == 1 else builder.view(new, where)
                for old, new in zip(node.args[whole:], args[whole:], strict=True)
            ]
            narrowed[node, where] = builder.node(node.op, *args[:whole], *parts, data=node.data, length=where.length)
        return node

    return graph.rewrite(change) if wanted else graph


def _wanted_views(graph: Graph) -> dict[Node, list[Strided]]:
    """One sparse view of any work, or several that together are no more than the whole and make it simpler.

    They do if they cut across rows, or cut a concatenation into runs.
    """
    nodes = all_nodes(graph)
    users = find_users(graph, nodes)
    work = [node for node in nodes if node.length > 1 and (node.op in ELEMENTWISE or node.op in ("bounded", "gather"))]
    in_rows = {node for node in nodes if node.op == "view" and _has_awkward_rows(node.data)}
    joined = {node for node in nodes if node.op == "concat"}
    for node in work:
        for kind in (in_rows, joined):
            if not kind.isdisjoint(node.args):
                kind.add(node)
    wanted: dict[Node, list[Strided]] = {}
    for node in reversed(work):
        views: dict[Strided, None] = {}
        for user in users[node]:
            if (
                user is None
                or (user.op == "gather" and user.args[0] is node)
                or (user.op != "view" and user not in wanted)
            ):
                break
            views |= dict.fromkeys([user.data] if user.op == "view" else wanted[user])
        else:
            total = sum(where.length for where in views)
            simplifies = node in in_rows or (node in joined and all(where.strides == (1,) for where in views))
            if (total < node.length) if len(views) == 1 else (simplifies and total <= node.length):
                wanted[node] = list(views)
    return wanted


def _has_awkward_rows(where: Strided) -> bool:
    return len(where.shape) > 1 and (0 in where.strides or where.strides[-1] != 1 or where.shape[-1] <= _SHORT_ROW)
