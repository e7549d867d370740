"""The Jinja sandbox of recipes and patches. Importing Jinja is slow, so it waits until needed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2.sandbox import SandboxedEnvironment


def template_sandbox() -> "SandboxedEnvironment":
    """For a whole file. It limits neither time nor memory."""
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    sandbox = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    del sandbox.filters["random"], sandbox.globals["lipsum"]  # builds are reproducible
    return sandbox


def expression_sandbox() -> "SandboxedEnvironment":
    """For one value: the same, less the functions and operators that can run without end."""
    sandbox = template_sandbox()
    sandbox.keep_trailing_newline = False
    sandbox.globals.clear()
    sandbox.intercepted_binops = frozenset(["*", "**"])
    sandbox.binop_table.update(dict.fromkeys(sandbox.intercepted_binops, _refuse))
    return sandbox


def _refuse(left: object, right: object) -> None:
    raise ValueError("* and ** cannot be used here")
