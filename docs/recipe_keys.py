"""Write recipe-keys.md from the recipe model: python docs/recipe_keys.py"""

import json
from dataclasses import MISSING, fields
from pathlib import Path

from depbuild.recipe.key import item_of, keys_of
from depbuild.recipe.model import KEYS, FileKeys, Recipe, VariantKeys
from depbuild.recipe.schema import descriptions_of

PAGE = Path(__file__).with_name("recipe-keys.md")
INTRODUCTION = """\
# Recipe keys

<!-- Do not edit. `python docs/recipe_keys.py` writes this from src/depbuild/recipe/model.py. -->

This page lists every key of a recipe. [Recipes](recipes.md) explains how a recipe's files fit
together, and says more about the keys that need it.
"""


def page() -> str:
    parts = [INTRODUCTION, section("Above the first table", "", Recipe, FileKeys)]
    for name, key in KEYS.items():
        if key.table:
            heading = f"`[[{name}]]`" if item_of(key.hint) else f"`[{name}]`"
            parts.append(section(heading, f"{name}.", key.table))
        elif key.named_table:
            parts.append(section(f"`[{name}.NAME]`", f"{name}.NAME.", key.named_table))
    return "\n".join([*parts, section("`[variants.NAME]`", "variants.NAME.", VariantKeys)])


def section(heading: str, prefix: str, *models: type) -> str:
    lines = [f"## {heading}", "", "| key | default | example | meaning |", "| --- " * 4 + "|"]
    for model in models:
        keys, descriptions = keys_of(model), descriptions_of(model)
        for field in fields(model):
            if field.default is field.default_factory is MISSING:
                default = "required"
            elif field.default in (MISSING, None, "", ()):
                default = ""
            else:
                default = f"`{json.dumps(field.default)}`"
            key, meaning = keys[field.name], descriptions[field.name]
            if key.choices:
                meaning += f" Choices: {', '.join(f'`{choice}`' for choice in key.choices)}."
            example = json.dumps(not field.default) if key.hint is bool else key.example
            lines.append(f"| `{prefix}{field.name}` | {default} | `{example}` | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
