"""Rendering a patch template in Jinja's sandbox.

The sandbox limits neither time nor memory, so it runs in a process of its own that has limits.
"""

import pickle
import re
import resource
import subprocess
import sys
import traceback
from collections.abc import Mapping

from depbuild.base.errors import BuildError, InputError, did_you_mean
from depbuild.base.jinja import template_sandbox
from depbuild.patching import limits

# `{%-` takes the newline before the tag, so the one after it has to stay.
_LINE_OF_TAGS = re.compile(
    r"^[ \t]*((?:[ \t]*(?:\{%(?!-)(?:(?!%\}).)*+%\}|\{#(?!-)(?:(?!#\}).)*+#\}))++)[ \t]*\n",
    re.MULTILINE | re.DOTALL,
)
_ENDLESS = "Look for a loop or an expression that grows without end."


def render(template: bytes, origin: str, variables: Mapping[str, object]) -> bytes:
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((template, origin, dict(variables))),
        capture_output=True,
        check=False,
    )
    if child.returncode < 0:
        limit = f"the limit is {limits.TEMPLATE_CPU_SECONDS} s of processor time"
        raise InputError(f"{origin}: was stopped while rendering; {limit}", _ENDLESS)
    if child.returncode:
        complaint = child.stderr.decode(errors="replace")[-500:]
        raise BuildError(f"{origin}: cannot render it", complaint)
    answer: bytes | InputError = pickle.loads(child.stdout)
    if isinstance(answer, InputError):
        raise answer
    return answer


def _answer(template: bytes, origin: str, variables: Mapping[str, object]) -> bytes | InputError:
    jinja = template_sandbox()
    # Bytes that are not UTF-8 pass through, since a patch has to quote its source exactly.
    source = re.sub(r"\r*\n|\r", "\n", template.decode("utf-8-sig", "surrogateescape"))
    rendered = bytearray()
    try:
        for piece in jinja.from_string(_LINE_OF_TAGS.sub(_tags_alone, source)).generate(variables):
            rendered += piece.encode("utf-8", "surrogateescape")
            if len(rendered) > limits.PATCH_BYTES:
                limit = limits.PATCH_BYTES // limits.MIB
                return InputError(f"{origin}: renders to over the limit of {limit} MiB", _ENDLESS)
    except Exception as error:  # a template can raise whatever Python can
        return _explained(error, origin, sorted(variables))
    return bytes(rendered)


def _tags_alone(line: re.Match[str]) -> str:
    """Move the newline after a line of tags into its last tag, which keeps the line numbers.

    Jinja's trim_blocks would also join a line that merely ends in a tag to the next one.
    """
    tags = re.sub(r"(?<=[%#]\})[ \t]+", "", line[1])
    return line[0] if tags[-3] in "-+" else f"{tags[:-2]}\n{tags[-2:]}"


def _explained(error: Exception, origin: str, names: list[str]) -> InputError:
    from jinja2.exceptions import SecurityError, TemplateSyntaxError, UndefinedError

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


if __name__ == "__main__":
    for kind, wanted in (
        (resource.RLIMIT_CPU, limits.TEMPLATE_CPU_SECONDS),
        (resource.RLIMIT_AS, limits.TEMPLATE_MEMORY_BYTES),
    ):
        inherited = resource.getrlimit(kind)[1]
        lower = wanted if inherited == resource.RLIM_INFINITY else min(wanted, inherited)
        resource.setrlimit(kind, (lower, lower))
    pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
