"""What a package needs of other packages and of the machine, and what it asks of dependents."""

import os
import re
from collections.abc import Collection, Iterable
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
from depbuild.plan.model import Plan
from depbuild.recipe.lock import name_in
from depbuild.toolchain.model import OwnPackage, Toolchain

SITE_PACKAGES = re.compile(r"lib/python(3\.\d+)/site-packages/")
_SONAMES_NUMBER = re.compile(r"\.so\.(.+)$|-(\d[\d.]*)\.so$")


@dataclass(frozen=True)
class Requirements:
    depends: tuple[str, ...]
    constrains: tuple[str, ...]  # beside the recipe's own
    run_exports: tuple[str, ...]
    libraries: tuple[str, ...]  # the names by which a dependent can ask the loader for ours
    needed: tuple[str, ...]  # the names by which our binaries ask for those of others


def requirements_of(plan: Plan, toolchain: Toolchain, stage: Tree) -> Requirements:
    binaries = list(dynamically_linked((plan.work.stage / one for one in stage), plan.work.stage))
    libraries = {os.path.basename(path) for path in stage if SHARED_LIBRARY.search(path)}
    needed = {name for binary in binaries for name in binary.needed} - libraries
    is_static = any(path.endswith(".a") for path in stage)
    # What uses a static library or headers must link what they were built against, too.
    is_linked_later = not libraries and (is_static or any(one.endswith(COMPILED) for one in stage))
    required = [one for one in toolchain.own if one.name in plan.dependencies.required]
    passed_on = required if is_linked_later else []

    exports = plan.recipe.run_exports
    if exports is None and libraries:
        exports = (held_to(plan.package, plan.recipe.version, _sonames(binaries)),)
    elif exports is None:
        exports = tuple(sorted({spec for one in passed_on for spec in one.run_exports}))

    depends = _declared(plan, toolchain, passed_on)
    depends |= _python(toolchain, stage)
    depends |= _providers(plan, toolchain, depends, needed)
    depends |= floors(binaries, toolchain, depends, has_objects=is_static)
    constrains = {*_exported(plan, toolchain, "weak_constrains", "strong_constrains")}
    if plan.recipe.verify.gpu_code:
        lists = [plan.targets, *(targets for _, targets in plan.exceptions)]
        constrains |= driver_floor([one.code for one in lists], plan.toolkit.version)
    return Requirements(
        depends=tuple(sorted(depends)),
        constrains=tuple(sorted(constrains)),
        run_exports=exports,
        libraries=tuple(sorted(libraries)),
        needed=tuple(sorted(needed)),
    )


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
    specs |= {f"{one.name} >={one.version}" for one in passed_on}
    # Or a solver could take another of the project's versions, which may lack GPUs.
    own = {*plan.dependencies.required} & {*map(name_in, specs)}
    return specs | {one for one in plan.recipe.requires if name_in(one) in own and one not in own}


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
    own, locked = toolchain.needed_for(sorted(specs))
    offered = {(one.name, one.version): {*one.libraries} for one in own}
    for one in locked:
        record = read_state(toolchain.environment.prefix / f"conda-meta/{one.stem}.json")
        offered[one.name, one.version] = {*map(os.path.basename, record["files"])}
    is_held = {*RUNTIMES, *map(name_in, _exported(plan, toolchain, "weak", "strong"))}
    return {
        held_to(name, version, linked)
        for (name, version), files in offered.items()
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
