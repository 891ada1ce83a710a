"""Checking users' JSON against a type, with errors of one line."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from tickpack.common.errors import TickpackError

T = TypeVar("T")
PROBLEMS = {
    **dict.fromkeys(("extra_forbidden", "unexpected_keyword_argument"), "there is no such field"),
    **dict.fromkeys(("model_type", "dataclass_type"), "it must be a JSON object"),
}
_adapter: Any = cache(TypeAdapter)


def validate(kind: type[T], value: Any, source: str) -> T:
    try:
        checked: T = _adapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = PROBLEMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise TickpackError(": ".join(filter(None, [source, field, problem]))) from None
    return checked
