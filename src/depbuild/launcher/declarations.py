"""Cutting preprocessed C++ into its outermost declarations, and finding what each declares."""

import re
from functools import cache, cached_property

ANY, OPERATOR = b"", b"operator"  # the names of what is used without being named

_TOKEN = re.compile(
    rb"""[{};]|"(?<=R")([^ ()\\\n"]*)\((?s:.*?)\)\1"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.\w*)'"""
)
_WORD = re.compile(rb"[A-Za-z_]\w*")
_BRACKETS = rb"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\))*+\)"
_NOISE = re.compile(rb'(?:__attribute__|alignas)\s*%s|\[\[.*?\]\]|#.*|"C(?:\+\+)?"' % _BRACKETS)
_ANGLES = re.compile(rb"<[^<>]*>")
_SCOPE = re.compile(rb"\s*(?:extern|(?:inline\s+)?namespace\b[\w\s:]*)\s*")
_DECLARATORS = re.compile(rb"[\w\s,*]*;")
_CLASS = re.compile(
    rb"\s*(?:template\s+|typedef\s+)?(?:struct|class|union)\b\s*(\w*)\s*(?:final\s*)?(?:$|:(?!:))"
)
_FUNCTION = re.compile(rb"[^(=<]*?((?:\w+\s*::\s*)*)~?\b(\w+)\s*\((?!\s*[*&])")
_VARIABLE = re.compile(rb"[\w\s*&:]*\b(\w+)\s*(?:\[[^,]*\]\s*)?(?:=[^,]*)?")
_PROTOTYPE = re.compile(rb"[\w\s*&]+\([\w\s*&,.\[\]]*\)\s*")
_ALIAS = re.compile(rb"\s*(?:typedef\b[\w\s*&:]*|using\s+\w+\s*=[\w\s*&:]*)")
_NOT_NAMES = (
    b"decltype",
    b"__typeof__",
    b"__typeof",
    b"requires",
    b"sizeof",
    b"noexcept",
    b"explicit",
)
# A parameter with a default, or the name that follows a type.
_NOT_TYPES = re.compile(rb"[^,]*=.*|(?<=[\w*&])(?<!const)[\s*&]+\w+(?=\s*[,)])", re.DOTALL)


class Declaration:
    def __init__(self, text: bytes) -> None:
        self._text = text
        head, brace, _ = text.removesuffix(b";").partition(b"{")
        head = _NOISE.sub(b" ", head)
        # An alias or a function's prototype makes no code unless something uses it.
        self.is_only_a_name = not brace and bool(
            _PROTOTYPE.fullmatch(head) or _ALIAS.fullmatch(head)
        )
        self.is_class = False
        self._parameters = b""
        self.names = self._names_in(head) or {ANY}

    @cached_property
    def words(self) -> set[bytes]:
        return set(_WORD.findall(self._text))

    @cached_property
    def parameters(self) -> set[bytes]:
        """The types that a free function must be given."""
        return set(_WORD.findall(_NOT_TYPES.sub(b"", self._parameters)))

    def _names_in(self, head: bytes) -> set[bytes]:
        """All by which it can be used; none if we cannot tell."""
        before, *rest = re.split(rb"\boperator\b", head, maxsplit=1)
        before = re.sub(rb" (?:[<>]=|<<) |->", b" ", before)
        while _ANGLES.search(before):
            before = _ANGLES.sub(b" ", before)
        if rest:
            if before.rstrip().endswith(b"::"):
                return set(_WORD.findall(before)[-1:])
            self._parameters = rest[0].partition(b"(")[2]
            return {OPERATOR}
        if found := _CLASS.match(before):
            self.is_class = True
            after = self._text.rpartition(b"}")[2] if b"}" in self._text else b""
            return set(_WORD.findall(found[1] + b" " + after))
        if found := _FUNCTION.match(before):
            if not found[1]:
                self._parameters = before[found.end() :]
            return set() if found[2] in _NOT_NAMES else {found[2], *_WORD.findall(found[1])}
        found = (
            None if re.search(rb"\b(?:enum|namespace)\b", before) else _VARIABLE.fullmatch(before)
        )
        return {found[1]} if found else set()


_declaration = cache(Declaration)  # so equal texts give one object


@cache
def declarations_of(text: bytes) -> list[Declaration]:
    """Those in a namespace or in `extern "C"` count as outermost."""
    text = re.sub(rb"\n\s+", b"\n", text)
    pieces, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        sign, end = token[0], token.end()
        if sign == b"{":
            if depth or not _SCOPE.fullmatch(_NOISE.sub(b" ", text[start : end - 1])):
                depth += 1
            else:
                start = end
        elif sign == b"}" and depth:
            depth -= 1
            is_type = not depth and b"(" not in _NOISE.sub(
                b"", text[start : text.find(b"{", start)]
            )
            if not depth and not (is_type and _DECLARATORS.match(text, end)):
                pieces.append(text[start:end])
                start = end
        elif sign in (b";", b"}") and not depth:
            pieces.append(text[start:end].removesuffix(b"}"))
            start = end
    pieces.append(text[start:])
    return [_declaration(piece.strip()) for piece in pieces if _has_code(piece)]


def _has_code(piece: bytes) -> bool:
    return bool(re.search(rb"(?m)^[^#\n]*\w", piece))
