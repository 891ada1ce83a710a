"""Make a failing kernel smaller, by dropping statements and by replacing expressions with their operands."""

import ast


def shrunk(source, still_fails):
    """Greedy: it stops when no single change keeps the failure."""
    source, number, has_changed = ast.unparse(ast.parse(source)), 0, False
    while True:
        changed = _changed(source, number)
        if changed is None and not has_changed:
            return source + "\n"
        if changed is None:
            number, has_changed = 0, False
        elif still_fails(changed):
            source, has_changed = changed, True
        else:
            number += 1


def _changed(source, number):
    """The source after the change of this number, if there are so many."""
    tree = ast.parse(source)
    [function] = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    blocks = [node.body for node in ast.walk(function) if isinstance(node, ast.FunctionDef | ast.For)]
    changes = [(statement, None) for block in blocks if len(block) > 1 for statement in reversed(block)]
    changes += [(node, part) for statement in function.body for node in ast.walk(statement) for part in _operands(node)]
    if number >= len(changes):
        return None
    old, new = changes[number]

    class Replacer(ast.NodeTransformer):
        def visit(self, node):
            return new if node is old else self.generic_visit(node)

    return ast.unparse(Replacer().visit(tree))


def _operands(node):
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return [left, right]
        case ast.UnaryOp(_, operand) | ast.Subscript(operand, ctx=ast.Load()) | ast.Call(ast.Attribute(operand)):
            return [operand]
        case ast.Call(_, arguments):
            return arguments
    return []
