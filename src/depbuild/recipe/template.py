"""`{{ version }}` in a source's URL, mirrors and rev."""

import re

from depbuild.base.errors import InputError

FIX = "Write {{ version }}, or an expression of it such as {{ version | replace('.', '_') }}."


def fill(template: str, version: str) -> str:
    if not re.search(r"\{[{%#]", template):
        return template
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    if "{%" in template:  # the sandbox allows loops, and sets no limit on their time
        raise InputError("a {% statement %} cannot be used here", FIX)
    sandbox = SandboxedEnvironment(undefined=StrictUndefined)
    sandbox.globals.clear()
    # No URL needs these two, and they can take any amount of time and memory.
    sandbox.intercepted_binops = frozenset(["*", "**"])
    sandbox.binop_table.update(dict.fromkeys(sandbox.intercepted_binops, _refuse))
    try:
        filled = sandbox.from_string(template).render(version=version)
    except Exception as error:  # an expression can raise anything
        raise InputError(f"cannot fill in the template: {error}", FIX) from None
    if re.search(r"\{[{%#]", filled):
        raise InputError("the template gives another template", FIX)
    return filled


def _refuse(left: object, right: object) -> None:
    raise ValueError("* and ** cannot be used here")
