"""`{{ expressions }}` in a recipe's values."""

import re
from collections.abc import Mapping

from depbuild.base.credentials import CAUSE, INSTEAD, masked
from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.jinja import expression_sandbox

FIX = "Write {{ version }}, or an expression of it such as {{ version | replace('.', '_') }}."
AS_TEXT = "If the braces are meant as text, write {{ '{{' }} for each {{."
_EXPRESSION = re.compile(r"\{\{(?!\{)(?:(.*?)\}\})?", re.DOTALL)


def fill(template: str, version: str) -> str:
    """A source's URL, mirror or rev."""
    if not re.search(r"\{[{%#]", template):
        return template
    if "{%" in template:  # the sandbox allows loops, and sets no limit on their time
        raise InputError("a {% statement %} cannot be used here", FIX)
    try:
        filled = expression_sandbox().from_string(template).render(version=version)
    except Exception as error:  # an expression can raise anything
        raise InputError(f"cannot fill in the template: {error}", FIX) from None
    if re.search(r"\{[{%#]", filled):
        raise InputError("the template gives another template", FIX)
    return filled


def render_value(template: str, variables: Mapping[str, object]) -> str:
    """A define, option, variable or word. Only {{ is special: shells and C use {# and {% too."""
    rendered = _EXPRESSION.sub(lambda found: _evaluated(found[1], variables), template)
    if rendered != template and masked(rendered) != rendered:
        raise InputError(f"once it is filled in, it {CAUSE}", INSTEAD)
    return rendered


def _evaluated(expression: str | None, variables: Mapping[str, object]) -> str:
    from jinja2 import TemplateSyntaxError, meta

    if expression is None:
        raise InputError("a {{ is not closed", AS_TEXT)
    if expression.strip() in ("'{{'", '"{{"'):
        return "{{"
    shown = f"{{{{{expression}}}}}"
    known = f"A value here sees {', '.join(variables)}. {AS_TEXT}"
    sandbox = expression_sandbox()
    try:
        names = meta.find_undeclared_variables(sandbox.parse(shown))
    except (TemplateSyntaxError, RecursionError) as error:
        raise InputError(f"cannot read {shown!r}: {error}", known) from None
    if not names:  # such as C's {{0}}, which must not turn into 0
        raise InputError(f"{shown!r} uses no variable", known)
    for name in sorted(names - variables.keys()):
        guess = did_you_mean(name, list(variables))
        raise InputError(f"{name!r} is not a variable here", f"{guess} {known}".lstrip())
    try:
        value = sandbox.compile_expression(expression, undefined_to_none=False)(**variables)
        text = str(value)
    except Exception as error:  # an expression can raise anything
        raise InputError(f"cannot fill in {shown!r}: {error}", "Correct it.") from None
    if not isinstance(value, str | int) or "\0" in text:
        raise InputError(
            f"{shown!r} gives a list, or something else that is not text",
            f"Say what goes between its items, as in {{{{ {expression.strip()} | join(';') }}}}.",
        )
    return text
