"""Comparing compile commands and binaries with the plan."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from depbuild.arch.cover import all_gpus, coverage_of, once_linked, service_of, unserved
from depbuild.arch.known import difference
from depbuild.arch.target import Code
from depbuild.arch.vendor import Targets
from depbuild.base import console
from depbuild.base.errors import BuildError
from depbuild.gpucode.code import SOURCE_EXTENSIONS, GpuCode

_MOST_FAULTS_SHOWN = 4
_SEPARABLE = "If it uses separable compilation, linking drops all PTX: give a list without PTX."
_NO_CODE = """\
If the library has no kernels of its own, as when it is only headers, only calls other GPU libraries
or compiles its kernels at run time, set verify.gpu_code = false in the recipe.
If it has kernels, turn on the option that builds them, and check that they are installed."""


@dataclass(frozen=True)
class Expectation:
    """The code that every object must have. The first exception whose globs match overrides it."""

    code: Code
    exceptions: tuple[tuple[tuple[str, ...], Code], ...] = ()
    cuda: str | None = None

    def exception_for(self, names: Sequence[str]) -> Code | None:
        return next((code for globs, code in self.exceptions if _matches(globs, names)), None)

    def candidates_for(self, source: str) -> Iterator[Code]:
        """What a source's object may have to hold, ending with what its own name asks for.

        A command does not tell which library its object ends up in, or under which name. So
        any earlier exception may apply whose globs are not just the names of source files.
        """
        for globs, code in self.exceptions:
            if _matches(globs, [f"{os.path.basename(source)}.o"]):
                yield code
                return
            if not all(glob.removesuffix(".o").endswith(SOURCE_EXTENSIONS) for glob in globs):
                yield code
        yield self.code

    def exception_of(self, found: GpuCode) -> Code | None:
        """An object with no name to match is known by having exactly an exception's code."""
        named = self.exception_for(found.names)
        if named or not found.anonymous or _fits(found.code, self.code):
            return named
        return next((code for _, code in self.exceptions if _fits(found.code, code)), None)


class _Fault(NamedTuple):
    has: Code
    wanted: Code


def expectation(
    targets: Targets, exceptions: Sequence[tuple[Sequence[str], Targets]] = ()
) -> Expectation:
    excepted = tuple((tuple(globs), other.code) for globs, other in exceptions)
    return Expectation(targets.code, excepted, getattr(targets, "cuda", None))


def check_code(found: Sequence[GpuCode], expected: Expectation) -> None:
    """Raise BuildError unless every object has exactly the code that is expected of it."""
    if not found:
        raise BuildError(f"found no GPU code, but expected {expected.code}", _NO_CODE)
    # Or else a stripped library that forgot a target in every file could pass as an exception.
    has_the_rule = any(_fits(one.code, expected.code) for one in found)
    faults: dict[_Fault, list[str]] = {}
    excused = []
    for one in found:
        exception = expected.exception_of(one) if has_the_rule else None
        wanted = exception or expected.exception_for(one.names) or expected.code
        has = once_linked(one.code, wanted)
        whole = _Fault(has, wanted)
        if one.linked_away:  # the linked image answers for PTX and for unasked targets
            wanted = Code(wanted.cubins)
            has = Code(has.cubins & wanted.cubins)
        if difference(has, wanted) or difference(wanted, has):
            faults.setdefault(_Fault(has, wanted), []).append(one.member)
        elif one.linked_away:
            excused.append((whole, one.member))
    for fault, member in excused:  # an image's fault is that of each file that went into it
        faults.get(fault, []).append(member)
    if faults:
        lost_ptx = any(fault.wanted.ptx and not fault.has.ptx for fault in faults)
        advice = [_SEPARABLE] if lost_ptx else []
        raise _error(faults, f"of {len(found)} objects with GPU code", expected.cuda, advice)


def check_compiles(
    compiles: Sequence[tuple[str, Code]], compiler: str, expected: Expectation
) -> None:
    """Raise BuildError if a source is about to be compiled into other code than it may have."""
    faults: dict[_Fault, list[str]] = {}
    for source, has in compiles:
        candidates = list(expected.candidates_for(source))
        if not any(_fits(has, code) for code in candidates):
            wanted = candidates[-1]
            faults.setdefault(_Fault(once_linked(has, wanted), wanted), []).append(source)
    if faults:
        advice = [
            "The library sets its own targets, or a patch did not take effect.",
            "Give its variable a value such as {{ cmake_archs }}, or set force_archs in [build].",
        ]
        raise _error(faults, f"of {len(compiles)} {compiler} commands", expected.cuda, advice)


def _fits(has: Code, wanted: Code) -> bool:
    return once_linked(has, wanted) == wanted


def _matches(globs: Sequence[str], names: Sequence[str]) -> bool:
    forms = {form for name in names for form in (name, name.removesuffix(".o"))}
    return any(fnmatchcase(form, glob) for form in forms for glob in globs)


def _error(
    faults: dict[_Fault, list[str]], among: str, cuda: str | None, advice: list[str]
) -> BuildError:
    lines = []
    for fault, names in list(faults.items())[:_MOST_FAULTS_SHOWN]:
        lines.append(f"{console.some(names)}:")
        if missing := difference(fault.wanted, fault.has):
            lines.append(f"  missing: {_spelt(missing)}")
        if unasked := difference(fault.has, fault.wanted):
            lines.append(f"  not asked for: {_spelt(unasked)}")
        if failing := _failing(fault, cuda):
            lines.append(f"  would fail on: {failing}")
        if slowed := _slowed(fault, cuda):
            lines.append(f"  would compile PTX on first use on: {slowed}")
    if others := [name for names in list(faults.values())[_MOST_FAULTS_SHOWN:] for name in names]:
        lines.append(f"and with other differences: {console.some(others)}")
    count = sum(map(len, faults.values()))
    return BuildError(f"wrong GPU targets in {count} {among}", "\n".join(lines + advice))


def _spelt(code: Code) -> str:
    cubins = [f"{target.dotted} (sm_{target})" for target in sorted(code.cubins)]
    ptx = [f"PTX for {target.dotted} (compute_{target})" for target in sorted(code.ptx)]
    return ", ".join([*cubins, *ptx, *map(str, sorted(code.gfx))])


def _failing(fault: _Fault, cuda: str | None) -> str:
    lost = unserved(coverage_of(fault.wanted, cuda), coverage_of(fault.has, cuda))
    return ", ".join(gpu.label for gpu in lost)


def _slowed(fault: _Fault, cuda: str | None) -> str:
    covers = coverage_of(fault.wanted, cuda), coverage_of(fault.has, cuda)
    slowed = (gpu for gpu in all_gpus() if [service_of(gpu, c) for c in covers] == ["cubin", "jit"])
    return ", ".join(gpu.label for gpu in slowed)
