"""What a package needs of other packages and of the machine, and what it asks of dependents."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from depbuild.arch.cover import coverage, min_driver
from depbuild.arch.known import chip_of
from depbuild.arch.target import Code
from depbuild.base.errors import BuildError
from depbuild.base.files import read_state
from depbuild.base.reproducible import COMPILED
from depbuild.base.tree import Tree
from depbuild.channel.libraries import SHARED_LIBRARY
from depbuild.package.elf import Linked, dynamically_linked
from depbuild.package.floors import RUNTIMES, floors
from depbuild.package.siblings import siblings_of
from depbuild.package.split import check_sonames_kept
from depbuild.plan.model import Plan
from depbuild.recipe.lock import name_in
from depbuild.toolchain.model import OwnPackage, Toolchain

SITE_PACKAGES = re.compile(r"lib/python(3\.\d+)/site-packages/")
_FOR_BUILDING = ("-dev", "-devel")
_SONAMES_NUMBER = re.compile(r"\.so\.(.+)$|-(\d[\d.]*)\.so$")


@dataclass(frozen=True)
class Requirements:
    depends: tuple[str, ...]
    constrains: tuple[str, ...]  # beside the recipe's own
    run_exports: tuple[str, ...]
    libraries: tuple[str, ...]  # the names by which a dependent can ask the loader for ours
    needed: tuple[str, ...]  # the names by which our binaries ask for those of others
    siblings: tuple[str, ...]  # the other packages of its build that it depends on


def requirements_of(
    plan: Plan, toolchain: Toolchain, parts: Mapping[str, Tree]
) -> dict[str, Requirements]:
    """For each package of the build."""
    stage = plan.work.stage
    linked = {n: [*dynamically_linked(map(stage.joinpath, parts[n]), stage)] for n in parts}
    # A link such as libfoo.so serves only the linker, if its library is in another package.
    offering = [name for name, part in parts.items() if _libraries_in(part, links=len(parts) == 1)]
    held = {name: held_to(name, plan.recipe.version, _sonames(linked[name])) for name in offering}
    required = [one for one in toolchain.own if one.name in plan.dependencies.required]
    all_needed = {library for some in linked.values() for one in some for library in one.needed}
    found = {}
    for name, part in parts.items():
        binaries, libraries, is_main = linked[name], _libraries_in(part), name == plan.package
        needed = {library for binary in binaries for library in binary.needed} - libraries
        is_static = any(path.endswith(".a") for path in part)
        # What uses a static library or headers must link what they were built against, too.
        has_headers = not offering and any(path.endswith(COMPILED) for path in part)
        passed_on = required if has_headers or (is_static and name not in offering) else []
        exports = plan.recipe.run_exports
        if not is_main:
            exports = tuple(spec for spec in exports or () if name_in(spec) == name) or None
        if exports is None:
            passed = {spec for one in passed_on for spec in one.run_exports}
            exports = tuple(sorted(passed | {held[n] for n in held if is_main or n == name}))

        check_sonames_kept(plan, binaries)
        depends = _declared(plan, toolchain, passed_on)
        if len(parts) > 1 and not (is_static or has_headers):
            # What no binary links, any of them may open with dlopen.
            unlinked = depends - _serving(toolchain, depends, all_needed)
            unlinked = {spec for spec in unlinked if name_in(spec) not in RUNTIMES}
            depends = _serving(toolchain, depends, needed)
            if is_main:
                depends |= {*unlinked, *plan.recipe.run_requires}
            elif binaries:
                depends |= {one for one in unlinked if not name_in(one).endswith(_FOR_BUILDING)}
        depends |= {
            spec for spec in plan.recipe.run_requires_of(name) if name_in(spec) not in parts
        }
        depends |= _python(toolchain, part)
        depends |= _providers(plan, toolchain, depends, needed)
        depends |= _limits(plan, required, depends)
        depends |= floors(binaries, toolchain, depends, has_objects=is_static)
        found[name] = Requirements(
            depends=tuple(sorted(depends)),
            constrains=_constrains(plan, toolchain),
            run_exports=exports,
            libraries=tuple(sorted(libraries)),
            needed=tuple(sorted(needed)),
            siblings=tuple(siblings_of(plan, name, parts, binaries)),
        )
    return found


def _libraries_in(part: Tree, *, links: bool = True) -> set[str]:
    paths = (path for path, entry in part.items() if links or not entry.startswith("link:"))
    return {os.path.basename(path) for path in paths if SHARED_LIBRARY.search(path)}


def _constrains(plan: Plan, toolchain: Toolchain) -> tuple[str, ...]:
    constrains = {*_exported(plan, toolchain, "weak_constrains", "strong_constrains")}
    if plan.recipe.verify.gpu_code:
        lists = [plan.targets, *(targets for _, targets in plan.exceptions)]
        constrains |= driver_floor([one.code for one in lists], plan.toolkit.version)
    return tuple(sorted(constrains))


def _serving(toolchain: Toolchain, specs: set[str], needed: set[str]) -> set[str]:
    """Those whose packages have a needed library. Any other is asked of the package that has it."""
    offered = {name: files for (name, _), files in _offered(toolchain, specs).items()}
    kept = {spec for spec in specs if offered.get(name_in(spec), set()) & needed}
    lacking = needed.difference(*(offered[name_in(spec)] for spec in kept))
    kept |= {name for name, files in offered.items() if files & lacking}
    return kept | {spec for spec in specs if spec.startswith("__") and needed}


def _offered(toolchain: Toolchain, specs: set[str]) -> dict[tuple[str, str], set[str]]:
    """The files' names of each package that these bring in, by its name and version."""
    own, locked = toolchain.needed_for(sorted(specs))
    offered = {(one.name, one.version): {*one.libraries} for one in own}
    for one in locked:
        record = read_state(toolchain.environment.prefix / f"conda-meta/{one.stem}.json")
        offered[one.name, one.version] = {*map(os.path.basename, record["files"])}
    return offered


def held_to(name: str, version: str, sonames: Collection[str]) -> str:
    """The spec for this version, and for the later ones that should have the same SONAMEs.

    Where a SONAME's number is the start of the version, that part must stay. Where it has no
    number, the major version must. Any other number says nothing of later versions.
    """
    parts, kept = version.split("."), 1
    for found in filter(None, map(_SONAMES_NUMBER.search, sonames)):
        number = (found[1] or found[2]).split(".")
        kept = max(kept, len(number) if number == parts[: len(number)] else len(parts) + 1)
    if kept > len(parts) or not parts[kept - 1].isdigit():
        return f"{name} =={version}"
    *start, last = parts[:kept]
    return f"{name} >={version},<{'.'.join([*start, str(int(last) + 1)])}.0a0"


def driver_floor(codes: Iterable[Code], cuda: str) -> set[str]:
    """A driver compiles only the PTX of toolkits up to its own. This is a limit and no dependency,
    so that a machine with no GPU can install the package.
    """
    for code in codes:
        for target in code.ptx:
            if coverage(code.cubins, (), cuda).get(str(chip_of(target))) != "cubin":
                return {f"__cuda >={min_driver(cuda)['jit']}"}
    return set()


def _sonames(binaries: Iterable[Linked]) -> list[str]:
    return [binary.soname for binary in binaries if binary.soname]


def _declared(plan: Plan, toolchain: Toolchain, passed_on: list[OwnPackage]) -> set[str]:
    exported = _exported(plan, toolchain, "weak", "strong")
    specs = {spec for spec in exported if name_in(spec) != "cuda-version"}
    specs |= {*plan.toolkit.pins, *plan.recipe.run_requires}
    return specs | {f"{one.name} >={one.version}" for one in passed_on}


def _limits(plan: Plan, required: list[OwnPackage], specs: set[str]) -> set[str]:
    """Or a solver could take another of the project's versions, which may lack GPUs."""
    return {
        name + spec.removeprefix(one.name)
        for one in required
        for spec in plan.recipe.requires
        if name_in(spec) == one.name != spec
        for name in {one.name, *one.outputs} & {*map(name_in, specs)}
    }


def _python(toolchain: Toolchain, stage: Tree) -> set[str]:
    """Modules are found only by the Python whose folder they are in."""
    versions = {found[1] for found in map(SITE_PACKAGES.match, stage) if found}
    if others := sorted(versions - {toolchain.locked.python}):
        raise BuildError(
            f"the library installs modules for Python {others[0]}, which is not the lock's",
            f'Add "python {others[0]}.*" to requires, or have it leave them out.',
        )
    if not versions:
        return set()
    major, minor = map(int, toolchain.locked.python.split("."))
    abi = toolchain.facts()["python"]["run_exports"].get("weak", ())
    return {f"python >={major}.{minor},<{major}.{minor + 1}.0a0", *abi}


def _providers(plan: Plan, toolchain: Toolchain, specs: set[str], needed: set[str]) -> set[str]:
    """Hold each package whose library we link to its SONAME, unless its run_exports do so."""
    is_held = {*RUNTIMES, *map(name_in, _exported(plan, toolchain, "weak", "strong"))}
    return {
        held_to(name, version, linked)
        for (name, version), files in _offered(toolchain, specs).items()
        if name not in is_held and (linked := files & needed)
    }


def _exported(plan: Plan, toolchain: Toolchain, *kinds: str) -> list[str]:
    """What the compilers and `requires` ask of packages that are built with them."""
    facts = toolchain.facts()
    names = [f"{tool}_{plan.platform}" for tool in ("gcc", "gxx", "cuda-nvcc", "sysroot")]
    names += map(name_in, plan.recipe.requires)
    if toolchain.system:
        names = [name for name in names if name in plan.dependencies.required]
    exports = [facts[name]["run_exports"] for name in names if name in facts]
    return [spec for table in exports for kind in kinds for spec in table.get(kind, [])]
