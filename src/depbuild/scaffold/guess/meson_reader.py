"""Following a Meson project through its folders."""

import re

from depbuild.scaffold.guess.model import Branches, Line, Product, Reading, Switched
from depbuild.scaffold.guess.source_files import MAX_TEXT, SourceFiles, is_aside, joined

_COMMENT = re.compile(r"('[^'\n]*')|#.*")
_OPTION = re.compile(r"\s*'([\w-]+)'")
_DEFAULT = re.compile(r"\bvalue\s*:\s*(\[[^\]]*|'[^']*|\w+)")
_TEST = re.compile(r"(not )?get_option\('([\w-]+)'\)(\.enabled\(\)|\.allowed\(\))?")
_LIBRARY = re.compile(r"\b(shared_|static_|both_)?librar(?:y|ies)\(\s*'([^']+)'")


def read_meson(files: SourceFiles, folder: str, switched: Switched) -> Reading:
    reading = Reading("meson", folder)
    options = "".join(files.text(joined(folder, n)) for n in ("meson.options", "meson_options.txt"))
    for call in re.split(r"\boption\s*\(", _bare(options))[1:]:
        if name := _OPTION.match(call):
            given = _DEFAULT.search(call[:MAX_TEXT])
            default = re.sub(r"[\['\s]+", " ", given[1]).strip() if given else ""
            if "'feature'" in call:
                default = default or "auto"
                reading.switches[name[1]] = default != "disabled"
            elif "'boolean'" in call:
                reading.switches[name[1]] = default != "false"
            if "'array'" in call:
                default = default.replace(" ", "") + ","  # the comma tells how to join a list
            reading.variables[name[1]], reading.help[name[1]] = (
                default,
                call[name.end() :][:MAX_TEXT],
            )
    reading.switches |= {name: on for name, on in switched.items() if isinstance(on, bool)}
    folders = [folder]
    for current in folders:
        folders += [one for one in _follow(files, current, reading) if one not in folders]
    return reading


def _follow(files: SourceFiles, folder: str, reading: Reading) -> list[str]:
    """Read one folder's file, and give the folders that it enters."""

    def holds(condition: str) -> bool | None:
        found = _TEST.fullmatch(condition.strip())
        is_known = found and found[2] in reading.switches
        return reading.switches[found[2]] != bool(found[1]) if found and is_known else None

    path, branches, entered, kept = joined(folder, "meson.build"), Branches(), [], []
    text = files.text(path)
    for number, line in enumerate(_bare(text).split("\n"), 1):
        line = line.strip()[:MAX_TEXT]
        if not files.can_afford(len(line)):
            break
        word, _, rest = line.partition(" ")
        if word in ("if", "elif", "else", "endif"):
            kept.append(Line(path, number, line, False))
            branches.follow(word, holds(rest) if rest else True)
        elif inner := re.match(r"subdir\(\s*'([^']+)'", line):
            if branches.in_effect is False:
                reading.unused_folders.add(joined(folder, inner[1]))
            else:
                entered.append(joined(folder, inner[1]))
        elif branches.in_effect is not False:
            kept.append(Line(path, number, line, bool(branches.in_effect)))
    reading.lines += kept
    text = "\n".join(line.text for line in kept)
    reading.installs |= bool(re.search(r"\binstall\s*:\s*(?!false)\w", text))
    for kind, name in [] if is_aside(path) else _LIBRARY.findall(text):
        reading.outputs.append(Product(f"lib{name}{'.a' if kind == 'static_' else '.so'}"))
    return entered


def _bare(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", text)
