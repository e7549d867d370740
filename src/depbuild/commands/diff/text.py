"""A diff for people. It names every loss, and of each other list the first few."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from textwrap import wrap
from typing import TypeVar

from depbuild.base import console
from depbuild.commands.diff.compare import BuildDiff, ChangedFile, Extent, NamesChange
from depbuild.commands.diff.gpus import GpuChange
from depbuild.commands.diff.kernels import KernelChange, Placed, Route, TargetChange
from depbuild.commands.diff.symbols import Export
from depbuild.gpucode.names import without_parameters

_MOST, _LONG_NAME, _WIDTH = 10, 80, 96
_FIGURES = {
    "largest_block": "threads",
    "registers": "registers",
    "spills": "spills",
    "stack": "stack",
    "shared": "shared",
    "launch_bound": "launch bound",
}
_COUNTED = ("largest_block", "registers", "spills", "stack", "shared")
_SERVICES = {"cubin": "machine code", "jit": "PTX", "link": "LTO IR", "none": "nothing"}
_InBinary = TypeVar("_InBinary", Export, Placed, KernelChange)


def headline(diff: BuildDiff) -> str:
    """What the new build does, without a subject."""
    gpus, symbols = {one.gpu for one in diff.lost_gpus}, {one.name for one in diff.lost_symbols}
    losses = [
        _counted(len(gpus), "GPU") if gpus else "",
        _counted(len(symbols), "exported symbol") if symbols else "",
        f"threads in {_counted(len(diff.lost_threads), 'kernel')}" if diff.lost_threads else "",
    ]
    if not diff.has_losses:
        caveat = " in what could be compared" if diff.unreadable or diff.skipped else ""
        return f"loses no GPU, exported symbol or threads{caveat}"
    *first, last = filter(None, losses)
    return f"loses {', '.join(first)}{' and ' if first else ''}{last}"


def described(diff: BuildDiff, *, everything: bool = False) -> str:
    most = None if everything else _MOST
    kernels = diff.kernels
    shown = kernels.compared if everything else sorted(diff.changed_kernels, key=_gravity)
    name = _namer([*kernels.compared, *kernels.removed, *kernels.added])

    def with_figures(one: KernelChange) -> list[str]:
        return [name(one), *_indented(_target_lines(one.targets, everything))]

    def listed(things: Sequence[_InBinary], lines: Callable[[_InBinary], list[str]]) -> list[str]:
        return [*_by_binary(things[:most], lines), *_more(things, most)]

    sections = {
        "Lost GPUs": _gpu_lines(diff.lost_gpus),
        "Lost symbols": _by_binary(
            sorted({*diff.lost_symbols} - {*diff.hidden_kernels}), lambda one: [one.name]
        ),
        "Lost threads: the largest block that can launch is smaller": _by_binary(
            diff.lost_threads, with_figures
        ),
        "Lost symbols of kernels that are still there, as CUDA 13 hides kernels by default": (
            _folded(diff.hidden_kernels)
            if most and diff.hidden_kernels[most:]
            else _by_binary(diff.hidden_kernels, lambda one: [one.name])
        ),
        "Changed SONAMEs: what was linked to the old name must be linked again": [
            f"{binary}: {old or 'none'} -> {new or 'none'}" for binary, old, new in diff.sonames
        ],
        "Not compared": [*diff.unreadable, *(f"{n}: {what}" for n, what in diff.skipped.items())],
        "Sizes": _table([_extent("old", diff.old), _extent("new", diff.new)]),
        f"Files: {_file_counts(diff.files)}": [
            *_table([*map(_file, diff.files[:most])]),
            *_more(diff.files, most),
        ],
        "Run dependencies": _signed(diff.dependencies),
        "Shared libraries that it needs": _signed(diff.libraries),
        f"Added symbols: {len(diff.added_symbols):,}": listed(
            diff.added_symbols, lambda one: [one.name]
        ),
        "Targets": [
            line
            for binary, old, new in diff.targets
            for line in (binary, f"  old  {old or 'none'}", f"  new  {new or 'none'}")
        ],
        "GPUs": _gpu_lines([one for one in diff.gpus if not one.is_loss]),
        f"Kernels: {len(diff.changed_kernels):,} of {len(kernels.compared):,} changed": _tally(
            kernels.compared
        ),
        "Each kernel" if everything else "Changed kernels, the worst first": listed(
            shown, with_figures
        ),
        f"Removed kernels: {len(kernels.removed):,}": listed(kernels.removed, lambda k: [name(k)]),
        f"Added kernels: {len(kernels.added):,}": listed(kernels.added, lambda k: [name(k)]),
    }
    blocks = [[f"The new build {headline(diff)}."]]
    blocks += ([title, *_indented(lines)] for title, lines in sections.items() if lines)
    return "\n\n".join("\n".join(map(console.printable, lines)) for lines in blocks)


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    return console.table([[*map(console.printable, row)] for row in rows]).splitlines()


def _more(things: Sequence[object], most: int | None) -> list[str]:
    return [f"and {len(things) - most:,} more; --all lists them"] if most and things[most:] else []


def _by_binary(things: Sequence[_InBinary], lines: Callable[[_InBinary], list[str]]) -> list[str]:
    found, last = [], None
    for one in things:
        found += [one.binary] * (one.binary != last) + _indented(lines(one))
        last = one.binary
    return found


def _folded(symbols: Sequence[Export]) -> list[str]:
    """As a paragraph, with each template once."""
    lines = []
    for binary, its in groupby(symbols, key=lambda one: one.binary):
        counts = Counter(without_parameters(one.name).partition("<")[0] for one in its)
        words = (n.removeprefix("void ") + (f"[{c}]" if c > 1 else "") for n, c in counts.items())
        lines += [binary, *_indented(wrap(", ".join(words), _WIDTH, break_long_words=False))]
    return [*lines, "[N] stands for N kernels of that name; --all lists them"]


def _signed(change: NamesChange) -> list[str]:
    lines = [*(f"- {name}" for name in change.removed), *(f"+ {name}" for name in change.added)]
    return sorted(lines, key=lambda line: line.split()[1:2])


def _size(size: int) -> str:
    return f"{size:,} B" if size < 10**7 else f"{size / 10**6:,.1f} MB"


def _extent(side: str, extent: Extent) -> list[str]:
    unpacked = f"{_size(extent.unpacked)} in {_counted(extent.files, 'file')}"
    is_packed = extent.files != 1 or extent.size != extent.unpacked
    return [side, _size(extent.size), unpacked if is_packed else "", extent.path]


def _file_counts(files: Sequence[ChangedFile]) -> str:
    counts = Counter(_file(one)[0] for one in files)
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))


def _file(file: ChangedFile) -> list[str]:
    if not (file.old and file.new):
        size = _size(file.old_size + file.new_size)
        return ["added" if file.new else "removed", size, file.old or file.new or ""]
    path = file.new if file.old == file.new else f"{file.old} -> {file.new}"
    return ["changed", f"{_size(file.old_size)} -> {_size(file.new_size)}", path]


def _gpu_lines(changes: Sequence[GpuChange]) -> list[str]:
    groups = defaultdict(list)
    for one in changes:
        old, new = (_SERVICES.get(how, f"the mode {how}") for how in (one.old, one.new))
        how = f"{old} -> {new}" if old != new else "lost by the kernels that had it"
        lacking = f"; not in {console.some(one.objects, 3)}" if one.objects else ""
        groups[one.binary, how + lacking].append(one.label)
    return [
        line
        for binary, its in groupby(groups, key=lambda key: key[0])
        for line in (binary, *(f"  {', '.join(groups[key])}: {key[1]}" for key in its))
    ]


def _namer(kernels: Sequence[KernelChange | Placed]) -> Callable[[KernelChange | Placed], str]:
    """A long name keeps its parameters only if it has an overload."""
    overloads = Counter(map(without_parameters, {one.kernel.name for one in kernels}))

    def name(one: KernelChange | Placed) -> str:
        full, source = one.kernel.name, one.kernel.source
        short = without_parameters(full)
        is_cut = len(full) > _LONG_NAME and short != full and overloads[short] == 1
        return (f"{short}(...)" if is_cut else full) + (f"  in {source}" if source else "")

    return name


def _gravity(kernel: KernelChange) -> tuple[int, int]:
    """By the growth of its stack, which is where spills go, and then of its registers."""
    return min(
        (min(0, one.old.stack - one.new.stack), one.old.registers - one.new.registers)
        for one in kernel.targets
    )


def _route(route: Route) -> str:
    if route.old == route.new:
        return f"sm_{route.new}"
    return f"sm_{route.old} -> sm_{route.new} on {' '.join(route.gpus)}"


def _target_lines(targets: Sequence[TargetChange], with_unchanged: bool) -> Iterator[str]:
    groups = defaultdict(list)
    for one in targets:
        groups[", ".join(_figures(one, with_unchanged))].append(_route(one.route))
    return (f"{', '.join(routes)}: {figures}" for figures, routes in groups.items())


def _figures(change: TargetChange, with_unchanged: bool) -> Iterator[str]:
    changed = change.figures
    for key, word in _FIGURES.items():
        absent = "?" if key == "spills" else "none"
        if key in changed:
            old, new = (absent if value is None else value for value in changed[key])
            yield f"{word} {old} -> {new}"
        elif with_unchanged and (value := getattr(change.new, key)) is not None:
            yield f"{word} {value}"


def _tally(kernels: Sequence[KernelChange]) -> list[str]:
    """For each target, in how many kernels each figure rose and fell."""
    counts: defaultdict[tuple[str, bool], Counter[Route]] = defaultdict(Counter)
    routes = Counter[Route]()
    for one in (target for kernel in kernels for target in kernel.targets):
        route = one.route._replace(gpus=()) if one.route.old == one.route.new else one.route
        routes[route] += 1
        for key, (old, new) in one.figures.items():
            if old is not None and new is not None:
                counts[key, new > old][route] += 1

    def cell(key: str, route: Route) -> str:
        moves = (("up", counts[key, True][route]), ("down", counts[key, False][route]))
        return ", ".join(f"{count:,} {way}" for way, count in moves if count) or "same"

    rows = [
        [_route(route), f"{count:,}", *(cell(key, route) for key in _COUNTED)]
        for route, count in sorted(routes.items())
    ]
    return _table(
        [["target", "kernels", *(_FIGURES[key] for key in _COUNTED)], *rows] if rows else []
    )
