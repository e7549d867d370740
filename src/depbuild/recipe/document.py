"""A recipe's TOML files as tables: reading one, and laying one over another."""

import re
import tomllib
from pathlib import Path
from typing import Any

from depbuild.base.errors import InputError
from depbuild.base.files import refuse_special

Table = dict[str, Any]

FORMAT = 1
MAX_BYTES = 100_000
MAX_DOTS_IN_A_LINE = 500  # tomllib needs memory by the square of a dotted key's length


class Decimal(str):
    """A TOML float as it was typed, so that 2.10 is not 2.1."""


def read_text(path: Path, shown: str, max_bytes: int = MAX_BYTES) -> str:
    """The file's text, with its line endings as they are."""
    refuse_special(path, shown)
    try:
        if not path.is_file():
            raise InputError(f"{shown}: no such file", "Create it, or mend the link to it.")
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{shown}: larger than such a file may be ({max_bytes:,} bytes)",
                "Check that it is the right file. Long CMake code belongs in a patch.",
            )
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{shown}: {error.strerror}", "Check its permissions.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{shown}: line {line}: not UTF-8 text", "Save it as UTF-8.") from None


def parse(text: str, shown: str) -> Table:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.count(".") > MAX_DOTS_IN_A_LINE:
            raise InputError(
                f"{shown}: line {number}: more than {MAX_DOTS_IN_A_LINE} dots", "Split the line."
            )
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line (\d+)", place)
        number = int(found[1]) if found else text.rstrip().count("\n") + 1
        raise InputError(
            f"{shown}: line {number}: not valid TOML: {cause}",
            _syntax_fix(cause, lines[number - 1]),
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{shown}: a value is nested too deeply, or a number is too long",
            "Check that it is the right file.",
        ) from None


def _syntax_fix(cause: str, line: str) -> str:
    # The line itself is never shown: it may hold a password.
    if "overwrite" in cause or "twice" in cause:
        return "A file sets each key and [table] once. Remove one of the two."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return 'Replace the curly quotes with straight ones (").'
    if re.search("[\u00a0\u200b\ufeff]", line):
        return "The line has an invisible character, such as a no-break space. Type it again."
    if "\0" in line:
        return "Save the file as UTF-8."
    if re.search(r"\r(?!$)", line):
        return "Save the file with LF or CRLF line endings."
    if re.search(r"=\s*(true|false|on|off|yes|no)\s*(#|$)", line, re.IGNORECASE):
        return "Write true or false, in lower case."
    return 'Write key = value, with text in quotes (version = "2.10.0") and lists as ["a", "b"].'


def read_table(path: Path, shown: str) -> Table:
    """One file's keys, less `format`, which is checked here."""
    table = parse(read_text(path, shown), shown)
    written_for = table.get("format")
    if type(written_for) is int and written_for > FORMAT:
        raise InputError(
            f"{shown}: format: this depbuild reads format {FORMAT}, not {written_for}",
            "Upgrade depbuild.",
        )
    if type(written_for) is int and written_for == FORMAT:
        del table["format"]
    return table


def merged(under: Table, over: Table) -> Table:
    """Tables merge; other values replace."""
    result = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(under.get(key), dict)
        result[key] = merged(under[key], value) if both_tables else value
    return result


def dotted_keys(table: Table) -> set[str]:
    """Every key that the table sets, its inner tables' own names included."""
    keys = set(table)
    for name, value in table.items():
        if isinstance(value, dict):
            keys |= {f"{name}.{inner}" for inner in dotted_keys(value)}
    return keys
