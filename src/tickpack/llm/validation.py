"""Checking users' JSON against a type, with errors of one line."""

from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from tickpack.common.errors import TickpackError

T = TypeVar("T")


def validate(kind: type[T], value: Any, source: str) -> T:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problem = "there is no such field"
        raise TickpackError(": ".join(filter(None, [source, field, problem]))) from None
