"""The JSON schema of one recipe file, for editors.

pydantic's would describe the merged recipe in the model's spelling. A file may hold any part of a
recipe, in any spelling that loads, so here no key is required and the types are wider.
"""

import ast
import inspect
import json
import tomllib
from dataclasses import MISSING, fields, is_dataclass
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from depbuild.recipe.key import Key, item_of, keys_of, sides_of
from depbuild.recipe.model import FileKeys, Recipe, VariantKeys

Schema = dict[str, Any]
_TEXT: Schema = {"type": ["string", "number"]}
_SCALARS = {bool: "boolean", int: "integer", float: "number"}


def schema_text() -> str:
    schema = _table(Recipe, FileKeys)
    schema["properties"]["variants"]["additionalProperties"] = _table(Recipe, VariantKeys)
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A depbuild recipe"}
    return json.dumps(head | schema, indent=2) + "\n"


def _table(*models: Any) -> Schema:
    properties = {}
    for model in models:
        keys, descriptions = keys_of(model), descriptions_of(model)
        for field in fields(model):
            key = keys[field.name]
            about = {
                "description": descriptions[field.name],
                "examples": [tomllib.loads(f"value = {key.example}")["value"]],
                **({} if field.default in (MISSING, None, "", ()) else {"default": field.default}),
            }
            properties[field.name] = about | _value(key.hint, key)
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _value(hint: Any, key: Key) -> Schema:
    if (sides := sides_of(hint)) != [hint]:
        return {"anyOf": [_value(side, key) for side in sides]}
    if is_dataclass(hint):
        return _table(hint)
    if get_origin(hint) is Literal:
        return {"enum": get_args(hint)}
    if get_origin(hint) is dict:
        names, values = (_value(side, key) for side in get_args(hint))
        only = {"propertyNames": names} if "enum" in names else {}
        return {"type": "object", "additionalProperties": values, **only}
    if item := item_of(hint):
        if item_of(item):  # a command is always a list of words
            return {"type": "array", "items": {"type": "array", "items": _TEXT}}
        return _one_or_list(_value(item, key))
    if hint is str:
        return _one_or_list(_TEXT) if key.separator else _TEXT
    return {"type": _SCALARS[hint]}


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def descriptions_of(model: Any) -> dict[str, str]:
    """The string below each field, which Python keeps only in the source."""
    descriptions = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                descriptions[name] = " ".join(text.split())
    return descriptions
