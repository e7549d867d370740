"""The `info/` folder of a package."""

import json
import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from depbuild.base.files import digest_of, remove, sha256_of, write_whole
from depbuild.base.platforms import MACHINES
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.base.tree import EMPTY_FOLDER, Tree, scan
from depbuild.conda.keys import LIBRARIES_KEY, NEEDED_KEY, QUICK_MARK, RECIPE_KEY
from depbuild.package import recorded
from depbuild.package.needs import requirements_of
from depbuild.plan.model import Plan
from depbuild.recipe.lock import dump_lock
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


class Described(NamedTuple):
    stem: str  # the package's file name without its ending
    depends: tuple[str, ...]
    content: str  # the digest of all that it gives to a build which requires it


def write_info(
    plan: Plan,
    origin: Provenance,
    placeholders: Mapping[str, str],
    gpu_targets: Mapping[str, object],
) -> Described:
    """Write `info/` into a new `packing` folder."""
    info, toolchain = plan.work.packing / "info", origin.toolchain
    recipe = recorded.recorded_recipe(plan, origin.commit)
    remove(plan.work.packing)
    stage = {p: e for p, e in plan.work.scan(plan.work.stage).items() if e != EMPTY_FOLDER}

    paths = _paths(plan.work.stage, stage, placeholders)
    _write_json(info / "paths.json", {"paths": paths, "paths_version": 1})
    write_whole(info / "files", os.fsencode("".join(f"{path}\n" for path in sorted(stage))))
    about: dict[str, object] = {"license": recipe.license, "extra": {"gpu_targets": gpu_targets}}
    about |= {"summary": recipe.summary} if recipe.summary else {}
    _write_json(info / "about.json", about)
    if recipe.license_file and origin.licence:
        write_whole(info / "licenses" / Path(recipe.license_file).name, origin.licence.read_bytes())

    write_whole(info / "recipe/recipe.toml", dump_recipe(recipe))
    write_whole(info / "recipe/recipe.lock", dump_lock({plan.section: toolchain.locked}))
    for patch in plan.patches:
        write_whole(info / "recipe/patches" / patch.name, patch.content)
    recorded.copy_test(plan, info / "recipe" / recorded.TEST_FOLDER)
    needs = requirements_of(plan, toolchain, stage)
    depends, exports = tuple(sorted({*needs.depends, *origin.cpu_requires})), needs.run_exports
    if exports:
        _write_json(info / "run_exports.json", {"weak": exports})
    own, locked = toolchain.needed_for([*depends, *exports])
    runs_with = {"own": [one.name for one in own], "locked": [one.as_json() for one in locked]}
    limits = [spec for spec in recipe.constrains if not spec.endswith(recorded.NO_VERSION)]
    given = [plan.package, recipe.version, depends, exports, limits, runs_with]
    content = digest_of([*given, stage, placeholders, [one.content for one in own]])
    source = {"tree": origin.source_tree} | ({"commit": origin.commit} if origin.commit else {})
    record: dict[str, object] = {
        "format": recorded.PACKAGE_FORMAT,
        "library": plan.files.library,
        "variant": plan.files.suffix,
        "content": content,
        "built_with": {one.name: one.content for one in toolchain.own},
        "runs_with": runs_with,
        "source": source,
        "source_date_epoch": plan.epoch,
        "compilers": toolchain.identity,
        "gpu_targets": gpu_targets,
    }
    record |= {"not_enforced": origin.not_enforced} if origin.not_enforced else {}
    record |= {"quick": True} if plan.request.quick else {}
    _write_json(info / "depbuild.json", record)

    index: dict[str, object] = {
        "name": plan.package,
        "version": recipe.version,
        "build_number": recipe.build_number,
        "depends": depends,
        "constrains": sorted({*needs.constrains, *recipe.constrains}),
        LIBRARIES_KEY: needs.libraries,
        NEEDED_KEY: needs.needed,
        "license": recipe.license,
        "subdir": plan.platform,
        "platform": "linux",
        "arch": MACHINES[plan.platform],
        "timestamp": plan.epoch * 1000,
    }
    if plan.package != plan.name:
        index[RECIPE_KEY] = plan.name
    # Named after all that it holds, inputs and outputs: one name can never stand for two contents.
    whole = digest_of([index, stage, scan(info, plan.work.state("info.hashes"))])
    mark = f"{QUICK_MARK}_" if plan.request.quick else ""
    index["build"] = f"{mark}h{whole[:BUILD_HASH_DIGITS]}_{recipe.build_number}"
    _write_json(info / "index.json", index)
    return Described(f"{plan.package}-{recipe.version}-{index['build']}", depends, content)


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
