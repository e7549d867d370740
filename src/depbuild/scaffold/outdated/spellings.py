"""Newer releases whose names the recipe's template does not give, or Python cannot order."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import Version

from depbuild.scaffold.upstream import around_version, without_archive_suffix

_NUMBERS = re.compile(r"(?<!\d)(?=(\d{1,20}(?:([._-])\d{1,20}(?:\2\d{1,20})*)?)(.*))")
_BEFORE = "version|release|rel|ver|v|r"
_AFTER = "source|src|release|final|stable|lts|ga"
_FIX = (
    r"(?P<letter>z?[a-z])"
    r"|[._-]?(?:p|pl|patch|post|u|update|fix|hotfix|(?<=-))[._-]?(?P<fix>\d{1,9})"
)
_TAIL = re.compile(rf"(?:{_FIX})?(?:[._+-]?(?:{_AFTER}))?(?P<rest>[._+-].*)?")
_DATE = re.compile(r"\d{5}|(?:19|20)\d\d\.(?:0\d|(?:[1-9]|1[0-2])\.(?:0?[1-9]|[12]\d|3[01])(?!\d))")
_LONGEST = 200


class Spelled(NamedTuple):
    numbers: Version
    fix: int  # 2 for 1.0-p2, and for 1.0b where letters count the fixes
    version: str
    name: str


def is_date(version: str, own: Version) -> bool:
    """Such as 20240131 or 2024.01.31, which would come after every version like `own`."""
    return bool(_DATE.match(version)) and len(version.partition(".")[0]) > len(str(own.major))


class Spellings:
    """The names that differ from the template only in a v, the project's name or the like."""

    def __init__(self, names: Iterable[str], template: str, project: str, version: str) -> None:
        head, tail = map(_bare, around_version(without_archive_suffix(template)))
        filler = "(?:{}){{0,3}}".format("|".join(filter(None, (_bare(project), _BEFORE))))
        self._head = re.compile(filler + re.sub(rf"^{filler}|{filler}$", "", head) + filler)
        self._own_tail, self._own = tail, Version(version)
        self._found = [one for name in names if (one := self._read(name))]
        # Python takes a, b and c for pre-releases.
        self.has_letters = any(re.search(r"[d-z]$", one.version) for one in self._found)

    def newer_than(self, text: str) -> list[Spelled]:
        """The newest first."""
        version, lettered = Version(text), re.fullmatch(r"[\d.]+([a-z])", text)
        fix = _rank(lettered[1]) if lettered else -1 if version.is_prerelease else version.post or 0
        newer = (
            one
            for one in self._found
            if (one.numbers, one.fix) > (Version(version.base_version), fix)
            if self.has_letters or lettered or not one.version[-1].isalpha()
        )
        return sorted(newer, reverse=True)

    def _read(self, name: str) -> Spelled | None:
        stem = without_archive_suffix(name).lower() if len(name) <= _LONGEST else ""
        for found in _NUMBERS.finditer(stem):
            numbers = re.sub("[_-]", ".", found[1])
            tail = _TAIL.fullmatch("" if _bare(found[3]) == self._own_tail else found[3])
            if not tail or not self._head.fullmatch(_bare(stem[: found.start()])):
                continue
            is_whole = "." in numbers or len(self._own.release) == 1
            if not is_whole or is_date(numbers, self._own):
                return None
            if _bare(tail["rest"] or "") in ("", self._own_tail):
                letter, fix = tail["letter"] or "", tail["fix"]
                version = numbers + (f".post{fix}" if fix else letter)
                return Spelled(Version(numbers), int(fix or _rank(letter)), version, name)
        return None


def _bare(text: str) -> str:
    return re.sub(r"[^a-z\d]", "", text.lower())


def _rank(letters: str) -> int:
    """OpenSSL went on from z to za."""
    return sum(ord(letter) - ord("a") + 1 for letter in letters)
