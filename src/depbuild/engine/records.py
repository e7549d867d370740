"""The steps' results as the JSON that doit stores."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from depbuild.base.files import digest_of

_hints_of = cache(get_type_hints)


def digest_of_result(result: Any) -> str:
    """Of all that later steps can depend on."""
    values = asdict(result)
    return digest_of({field.name: values[field.name] for field in fields(result) if field.compare})


def from_json(kind: Any, value: Any) -> Any:
    """The reverse of `asdict`. Importing pydantic for it would double a build's start-up."""
    if kind is str or value is None:
        return value
    if hasattr(kind, "__dataclass_fields__"):
        hints = _hints_of(kind)
        return kind(**{name: from_json(hints[name], item) for name, item in value.items()})
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:  # a type or None
        return from_json(arguments[0], value)
    if origin is tuple:
        return tuple(from_json(arguments[0], item) for item in value)
    return dict(value) if origin is Mapping else value
