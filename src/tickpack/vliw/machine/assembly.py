"""Assembly text: `s4` is a scratch word, `s8:16` a vector, and `@3` a bundle."""

from collections.abc import Mapping, Sequence

from tickpack.vliw.machine.instructions import BINARY_OPERATIONS, INSTRUCTIONS, Role, Slot


def format_bundle(index: int, bundle: Mapping[str, Sequence[Slot]], lanes: int) -> str:
    lines = [f"{engine:<6}{format_slot(engine, slot, lanes)}" for engine, slots in bundle.items() for slot in slots]
    return f"{index:>6}: " + "\n        ".join(lines or ["nop" if bundle else "empty"]) + "\n"


def format_slot(engine: str, slot: Slot, lanes: int) -> str:
    operation, *operands = slot
    instruction = INSTRUCTIONS.get((engine, operation))
    if instruction is None or len(operands) != len(instruction.roles) or not all(isinstance(x, int) for x in operands):
        return " ".join([operation, *map(repr, operands)])
    texts = [_format_operand(role, operand, lanes) for role, operand in zip(instruction.roles, operands, strict=True)]
    result = f"{texts.pop(0)} = " if texts and instruction.roles[0].is_write else ""
    if operation in BINARY_OPERATIONS:
        return result + f" {operation} ".join(texts)
    return f"{result}{operation} {', '.join(texts)}".rstrip()


def _format_operand(role: Role, operand: int, lanes: int) -> str:
    if role.is_vector:
        return f"s{operand}:{operand + lanes}"
    if role.is_read or role.is_write:
        return f"s{operand}"
    if role is Role.TARGET:
        return f"@{operand}"
    if role is Role.CONSTANT:
        return f"{operand:#x}" if operand > 0xFFFF else str(operand)
    return f"{operand:+}"
