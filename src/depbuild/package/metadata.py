"""The `info/` folder of a package."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from depbuild.base.files import digest_of, remove, sha256_of, write_whole
from depbuild.base.platforms import MACHINES
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.base.tree import Tree, scan
from depbuild.conda.info import BILL
from depbuild.conda.keys import LIBRARIES_KEY, NEEDED_KEY, PACKAGES_KEY, QUICK_MARK, RECIPE_KEY
from depbuild.package import recorded
from depbuild.package.bill import bill_of
from depbuild.package.materials import Materials
from depbuild.package.needs import Requirements, requirements_of
from depbuild.plan.model import Plan
from depbuild.recipe.lock import dump_lock
from depbuild.recipe.model import Recipe
from depbuild.recipe.write import dump_recipe
from depbuild.toolchain.model import Toolchain

BUILD_HASH_DIGITS = 10


class Provenance(NamedTuple):
    """What a package was made from, beyond its plan."""

    source_tree: str
    commit: str | None
    licence: Path | None
    toolchain: Toolchain
    not_enforced: tuple[str, ...]  # the parts of the seal that the kernel lacked
    cpu_requires: tuple[str, ...]
    materials: Materials


class Described(NamedTuple):
    build: str
    content: str  # the digest of all that it gives to a build which requires it


def write_infos(
    plan: Plan,
    origin: Provenance,
    parts: Mapping[str, Tree],
    placeholders: Mapping[str, str],
    gpu_targets: Callable[[str], Mapping[str, object]],
) -> Described:
    """Write each package's `info/` into a new folder of its name in `packing`."""
    remove(plan.work.packing)
    recipe = recorded.recorded_recipe(plan, origin.commit)
    needs = requirements_of(plan, origin.toolchain, parts)
    indexes, contents = {}, dict[str, str]()
    for name in reversed(plan.packages):  # the content of the recipe's own covers its outputs'
        info, part = plan.work.packing / name / "info", parts[name]
        holding = {path: mode for path, mode in placeholders.items() if path in part}
        _write_files(info, plan.work.stage, part, holding)
        _write_about(info, recipe, name, origin.licence, gpu_targets(name))
        write_whole(info / BILL, bill_of(origin.materials, name, part))
        _write_recipe(info / "recipe", plan, recipe, origin.toolchain)
        if exports := needs[name].run_exports:
            _write_json(info / "run_exports.json", {"weak": exports})
        index = indexes[name] = _index(plan, recipe, name, needs[name], origin.cpu_requires)

        own, locked = origin.toolchain.needed_for([*index["depends"], *exports])
        runs_with = {
            "own": [*(one.name for one in own), *needs[name].siblings],
            "locked": [one.as_json() for one in locked],
        }
        limits = [spec for spec in recipe.constrains if not spec.endswith(recorded.NO_VERSION)]
        given = [name, recipe.version, index["depends"], exports, limits, runs_with, part, holding]
        below = [
            *(one.content for one in own),
            *(contents.values() if name == plan.package else ()),
        ]
        contents[name] = digest_of([*given, recipe.license, below])
        facts = {"content": contents[name], "runs_with": runs_with}
        record = _record(plan, origin) | facts | {"gpu_targets": gpu_targets(name)}
        _write_json(info / "depbuild.json", record)

    # Named after all that they hold, inputs and outputs: one name never stands for two contents.
    whole = digest_of([indexes, parts, scan(plan.work.packing, plan.work.state("info.hashes"))])
    mark = f"{QUICK_MARK}_" if plan.request.quick else ""
    build = f"{mark}h{whole[:BUILD_HASH_DIGITS]}_{recipe.build_number}"
    for name, index in indexes.items():
        exact = {other: f"{other} =={recipe.version} {build}" for other in parts if other != name}
        index["depends"] = sorted([*index["depends"], *map(exact.pop, needs[name].siblings)])
        # Another build of those may hold this one's files, or need other ones.
        index["constrains"] = sorted([*index["constrains"], *exact.values()])
        _write_json(plan.work.packing / name / "info/index.json", index | {"build": build})
    return Described(build, contents[plan.package])


def _write_files(info: Path, stage: Path, part: Tree, placeholders: Mapping[str, str]) -> None:
    paths = _paths(stage, part, placeholders)
    _write_json(info / "paths.json", {"paths": paths, "paths_version": 1})
    write_whole(info / "files", os.fsencode("".join(f"{path}\n" for path in sorted(part))))


def _write_about(
    info: Path, recipe: Recipe, name: str, licence: Path | None, gpu_targets: Mapping[str, object]
) -> None:
    about: dict[str, object] = {"license": recipe.license, "extra": {"gpu_targets": gpu_targets}}
    about |= {"summary": summary} if (summary := recipe.summary_of(name)) else {}
    about |= {"home": recipe.homepage} if recipe.homepage else {}
    _write_json(info / "about.json", about)
    if recipe.license_file and licence:
        write_whole(info / "licenses" / Path(recipe.license_file).name, licence.read_bytes())


def _write_recipe(folder: Path, plan: Plan, recipe: Recipe, toolchain: Toolchain) -> None:
    write_whole(folder / "recipe.toml", dump_recipe(recipe))
    write_whole(folder / "recipe.lock", dump_lock({plan.section: toolchain.locked}))
    for patch in plan.patches:
        write_whole(folder / "patches" / patch.name, patch.content)
    recorded.copy_test(plan, folder / recorded.TEST_FOLDER)


def _record(plan: Plan, origin: Provenance) -> dict[str, object]:
    """What all packages of a build have in their depbuild.json."""
    source = {"tree": origin.source_tree} | ({"commit": origin.commit} if origin.commit else {})
    record: dict[str, object] = {
        "format": recorded.PACKAGE_FORMAT,
        "depbuild": origin.materials.made_by,
        "library": plan.files.library,
        "variant": plan.files.suffix,
        "built_with": {one.name: one.content for one in origin.toolchain.own},
        "source": source,
        "source_date_epoch": plan.epoch,
        "compilers": origin.toolchain.identity,
    }
    record |= {"not_enforced": origin.not_enforced} if origin.not_enforced else {}
    return record | ({"quick": True} if plan.request.quick else {})


def _index(
    plan: Plan, recipe: Recipe, name: str, needs: Requirements, cpu_requires: Sequence[str]
) -> dict[str, Any]:
    """Less what names the build."""
    index = {
        "name": name,
        "version": recipe.version,
        "build_number": recipe.build_number,
        "depends": sorted({*needs.depends, *cpu_requires}),
        "constrains": sorted({*needs.constrains, *recipe.constrains}),
        LIBRARIES_KEY: needs.libraries,
        NEEDED_KEY: needs.needed,
        "license": recipe.license,
        "subdir": plan.platform,
        "platform": "linux",
        "arch": MACHINES[plan.platform],
        "timestamp": plan.epoch * 1000,
    }
    index |= {RECIPE_KEY: plan.name} if name != plan.name else {}
    return index | ({PACKAGES_KEY: plan.packages} if recipe.outputs else {})


def _paths(folder: Path, stage: Tree, placeholders: Mapping[str, str]) -> list[dict[str, Any]]:
    rows = []
    for name, entry in sorted(stage.items()):
        path = folder / name
        kind, _, digest = entry.partition(":")
        row: dict[str, Any] = {
            "_path": name,
            "path_type": "softlink" if kind == "link" else "hardlink",
            # For a link to a folder or to nothing. micromamba refuses an entry without them.
            "sha256": sha256(b"").hexdigest(),
            "size_in_bytes": 0,
        }
        if path.is_file():  # conda describes a link by what it points to
            row["sha256"] = sha256_of(path) if kind == "link" else digest
            row["size_in_bytes"] = path.stat().st_size
        if name in placeholders:
            row |= {"prefix_placeholder": PLACEHOLDER, "file_mode": placeholders[name]}
        rows.append(row)
    return rows


def _write_json(path: Path, value: object) -> None:
    write_whole(path, json.dumps(value, indent=2, sort_keys=True) + "\n")
