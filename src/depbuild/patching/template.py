"""Rendering a patch template in Jinja's sandbox.

The sandbox keeps a template from Python's insides, but not from taking all memory or looping
without end. So any template that could do that runs in a process of its own, under limits.
"""

import json
import pickle
import re
import resource
import subprocess
import sys
import traceback
from collections.abc import Mapping

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, nodes
from jinja2.exceptions import SecurityError
from jinja2.sandbox import SandboxedEnvironment

from depbuild.base.errors import BuildError, InputError, did_you_mean
from depbuild.patching import limits

# `{%-` takes the newline before the tag, so the one after it has to stay.
_LINE_OF_TAGS = re.compile(
    r"^[ \t]*((?:[ \t]*(?:\{%(?!-)(?:(?!%\}).)*+%\}|\{#(?!-)(?:(?!#\}).)*+#\}))++)[ \t]*\n",
    re.MULTILINE | re.DOTALL,
)
_SMALL_TEMPLATE_BYTES = 16 * 1024
_CHEAP_NODES = (
    *(nodes.Output, nodes.Literal, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.Not, nodes.And, nodes.Or),
)
_ENDLESS = "Look for a loop or an expression that grows without end."


def render(template: bytes, origin: str, variables: Mapping[str, object]) -> bytes:
    # Bytes that are not UTF-8 pass through, since a patch has to quote its source exactly.
    source = re.sub(r"(?<!\r)\r++\n", "\n", template.decode("utf-8-sig", "surrogateescape"))
    source = source.replace("\r", "\n")  # as Jinja would, but before we look for lines of tags
    if len(template) <= _SMALL_TEMPLATE_BYTES and _is_cheap(source):
        text = _render_here(source, origin, variables)
    else:
        text = _render_under_limits(source, origin, variables)
    return text.encode("utf-8", "surrogateescape")


def _environment() -> SandboxedEnvironment:
    environment = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    del environment.filters["random"], environment.globals["lipsum"]  # builds are reproducible
    return environment


def _is_cheap(source: str) -> bool:
    """Whether it only puts in, joins and loops once over our values, as most templates do."""
    try:
        tree = _environment().parse(source)
    except (TemplateSyntaxError, RecursionError, ValueError):
        return False
    return all(map(_is_cheap_node, tree.find_all(nodes.Node)))


def _is_cheap_node(node: nodes.Node) -> bool:
    if isinstance(node, nodes.For):
        return isinstance(node.iter, nodes.Name) and not node.recursive and not node.find(nodes.For)
    if isinstance(node, nodes.Filter):
        return (
            node.name == "join"
            and isinstance(node.node, nodes.Name)
            and not node.find(nodes.Filter)
        )
    return isinstance(node, _CHEAP_NODES)


def _without_lines_of_tags(source: str) -> str:
    """Move the newline after a line of tags into its last tag, which keeps the line numbers.

    Jinja's trim_blocks would also join a line that merely ends in a tag to the next one.
    """

    def tags_alone(line: re.Match[str]) -> str:
        tags = re.sub(r"(?<=[%#]\})[ \t]+", "", line[1])
        return line[0] if tags[-3] in "-+" else f"{tags[:-2]}\n{tags[-2:]}"

    return _LINE_OF_TAGS.sub(tags_alone, source)


def _render_here(source: str, origin: str, variables: Mapping[str, object]) -> str:
    text = bytearray()
    try:
        for piece in _environment().from_string(_without_lines_of_tags(source)).generate(variables):
            text += piece.encode("utf-8", "surrogateescape")
            if len(text) > limits.PATCH_BYTES:
                break
        else:
            return text.decode("utf-8", "surrogateescape")
    except Exception as error:  # a template can raise whatever Python can
        raise _explained(error, origin, sorted(variables)) from None
    raise InputError(
        f"{origin}: renders to over the limit of {limits.PATCH_BYTES // limits.MIB} MiB", _ENDLESS
    )


def _explained(error: Exception, origin: str, names: list[str]) -> InputError:
    if isinstance(error, TemplateSyntaxError):
        return InputError(
            f"{origin}: line {error.lineno}: {error.message}",
            "If {{, {% or {# is meant as text, put it between {% raw %} and {% endraw %}.",
        )
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
    place = f"{origin}: line {lines[-1]}" if lines else origin
    known = f"A template sees {', '.join(names)}."
    if isinstance(error, UndefinedError):
        name = re.fullmatch(r"'(\w+)' is undefined", str(error))
        suggestion = did_you_mean(name[1], names) if name else ""
        return InputError(f"{place}: {error}", f"{suggestion} {known}".strip())
    if isinstance(error, SecurityError):
        return InputError(f"{place}: Jinja's sandbox refuses this: {error}", known)
    if isinstance(error, MemoryError):
        limit = limits.TEMPLATE_MEMORY_BYTES // limits.MIB
        return InputError(f"{place}: needs over the limit of {limit} MiB of memory", _ENDLESS)
    if isinstance(error, RecursionError):
        return InputError(f"{place}: nests or calls itself too deeply", _ENDLESS)
    if "no loader" in str(error):
        return InputError(f"{place}: a template cannot read other files", "Put their text here.")
    return InputError(f"{place}: {error}", "Correct this expression.")


def _render_under_limits(source: str, origin: str, variables: Mapping[str, object]) -> str:
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((source, origin, dict(variables))),
        capture_output=True,
        check=False,
    )
    if child.returncode < 0:
        raise InputError(
            f"{origin}: was stopped while rendering;"
            f" the limit is {limits.TEMPLATE_CPU_SECONDS} s of processor time",
            _ENDLESS,
        )
    if child.returncode:
        raise BuildError(
            f"{origin}: cannot render it", child.stderr.decode(errors="replace")[-500:]
        )
    answer = json.loads(child.stdout)
    if "error" in answer:
        raise InputError(*answer["error"])
    return str(answer["text"])


def _serve() -> None:
    """The other end of `_render_under_limits`."""
    for kind, limit in (
        (resource.RLIMIT_CPU, limits.TEMPLATE_CPU_SECONDS),
        (resource.RLIMIT_AS, limits.TEMPLATE_MEMORY_BYTES),
    ):
        inherited = resource.getrlimit(kind)[1]
        lower = limit if inherited == resource.RLIM_INFINITY else min(limit, inherited)
        resource.setrlimit(kind, (lower, lower))
    try:
        print(json.dumps({"text": _render_here(*pickle.load(sys.stdin.buffer))}))
    except InputError as error:
        print(json.dumps({"error": [error.cause, error.fix]}))


if __name__ == "__main__":
    _serve()
