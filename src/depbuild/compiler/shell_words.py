"""A shell command's words, as shlex gives them. shlex is too slow for nvcc's long lines."""

import re
import shlex

_WORD = re.compile(r"""(?s)(?:[^ \t\r\n"'\\]+|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+""")


def shell_words(line: str) -> list[str]:
    """A stray quote or backslash is passed over."""
    return [
        shlex.split(word)[0] if "'" in word or "\\" in word else word.replace('"', "")
        for word in _WORD.findall(line)
    ]


def has_stray_quote(line: str) -> bool:
    return bool(_WORD.sub("", line).strip(" \t\r\n"))
