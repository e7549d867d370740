"""CMake's syntax: its commands, and its conditions as far as they can be told without running."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from depbuild.scaffold.guess.model import both, either, negated

UNKNOWN = "\0"  # stands in a value for what only a real run can tell

_TOKEN = re.compile(
    r"#?\[(=*+)\[.*?(?:\]\1\]|\Z)|#[^\n]*"
    r'|"(?P<quoted>(?:[^"\\]|\\.)*+)"?|(?P<word>[()]|(?:[^\s()#"\\]|\\.)++)',
    re.DOTALL,
)
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)
_TRUE = re.compile(r"[1-9]\d*|ON|YES|TRUE|Y", re.IGNORECASE)
_UNARY = re.compile(r"DEFINED|EXISTS|COMMAND|POLICY|TARGET|TEST|IS_[A-Z]+")
_BINARY = re.compile(r"(STR|VERSION_|PATH_)?(EQUAL|(LESS|GREATER)(_EQUAL)?)|MATCHES|IN_LIST")
_LONGEST_CONDITION = 100  # words; it bounds the recursion too


@dataclass(frozen=True)
class Invocation:
    file: str
    line: int
    name: str  # in lower case
    words: tuple[str, ...]


def commands_in(file: str, text: str) -> Iterator[Invocation]:
    name, depth, line, counted = "", 0, 1, 0
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if not depth:
            if word == "(":
                depth, words = 1, []
            elif word:
                name = word.lower()
                line, counted = line + text.count("\n", counted, token.start()), token.start()
        elif word or token["quoted"] is not None:
            depth += (word == "(") - (word == ")")
            if depth:
                words.append(word or token["quoted"])
            else:
                yield Invocation(file, line, name, tuple(words))


def truth(value: str) -> bool | None:
    return None if UNKNOWN in value else not _FALSE.fullmatch(value)


def is_boolean(value: str) -> bool:
    return value.upper() in ("ON", "OFF", "TRUE", "FALSE", "YES", "NO")


def holds(
    words: list[str], value_of: Callable[[str], str | None], exists: Callable[[str], bool | None]
) -> bool | None:
    """`value_of` gives None for a variable that is not defined."""
    rest = deque(words)

    def take() -> str:
        return rest.popleft() if rest else ""

    def text_of(word: str) -> str:
        return word if (value := value_of(word)) is None else value

    def chain() -> bool | None:  # AND and OR have the same rank in CMake
        result = term()
        while (operator := take()) in ("AND", "OR"):
            result = (both if operator == "AND" else either)(result, term())
        return result

    def term() -> bool | None:
        word = take()
        if word == "(":
            return chain()
        if word == "NOT":
            return negated(term())
        if _UNARY.fullmatch(word):
            operand = take()
            if word == "DEFINED":
                value = value_of(operand)
                return None if value == UNKNOWN else value is not None
            return exists(operand) if word == "EXISTS" else None
        if rest and _BINARY.fullmatch(rest[0]):
            operator, left, right = take(), text_of(word), text_of(take())
            is_plain = operator == "MATCHES" and left.isalnum() and right.isalnum()
            if UNKNOWN in left + right or not (operator == "STREQUAL" or is_plain):
                return None
            return right in left if is_plain else left == right
        if UNKNOWN in word or _TRUE.fullmatch(word) or _FALSE.fullmatch(word):
            return truth(word)
        return truth(value_of(word) or "")

    return chain() if len(words) <= _LONGEST_CONDITION else None
