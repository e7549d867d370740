"""A recipe's values once they are rendered."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from depbuild.arch.vendor import Targets
from depbuild.base.errors import InputError, InputErrors
from depbuild.base.reproducible import FIXED_ROOT, PLACEHOLDER
from depbuild.recipe.model import Recipe
from depbuild.recipe.targets import variables_of
from depbuild.recipe.template import render_value

Settings = Mapping[str, bool | int | str]


@dataclass(frozen=True)
class Values:
    defines: Settings
    options: Settings
    env: Mapping[str, str]
    commands: tuple[tuple[str, ...], ...]


def values_of(
    recipe: Recipe,
    targets: Targets,
    file_of: Callable[[str], str],
    *,
    prefix: str = PLACEHOLDER,
    deps_prefix: str = f"{FIXED_ROOT}/toolchain",
    toolkit_root: str = f"{FIXED_ROOT}/toolkit",
    jobs: int = 1,
) -> Values:
    """A plan has them with the default folders and jobs, so that none makes a step run again."""
    variables, errors = variables_of(recipe, targets), []
    variables |= {"deps_prefix": deps_prefix, "toolkit_root": toolkit_root}

    def text(key: str, template: str) -> str:
        more = {"prefix": prefix, "jobs": jobs} if key.startswith("build.") else {}
        try:
            rendered = render_value(template, variables | more)
            if key.startswith("cmake.") and "\n" in rendered:
                raise InputError("gives a line break, which CMake's cache cannot hold", "Use ';'.")
        except InputError as error:
            errors.append(InputError(f"{file_of(key)}: {key}: {error.cause}", error.fix))
            return template
        return rendered

    def settings(key: str, table: Settings) -> Settings:
        return {
            name: text(f"{key}.{name}", value) if isinstance(value, str) else value
            for name, value in table.items()
        }

    values = Values(
        settings("cmake.defines", recipe.cmake.defines),
        settings("meson.options", recipe.meson.options),
        {name: text(f"build.env.{name}", value) for name, value in recipe.build.env.items()},
        tuple(tuple(text("build.commands", w) for w in words) for words in recipe.build.commands),
    )
    if errors:
        raise InputErrors(errors)
    return values
