"""The `info/` folder of a package."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from depbuild.base.files import digest_of, remove, sha256_of, write_whole
from depbuild.base.tree import EMPTY_FOLDER, Tree, scan
from depbuild.package import recorded
from depbuild.package.relocate import PLACEHOLDER
from depbuild.patching.worktree import place
from depbuild.recipe.lock import dump_lock
from depbuild.recipe.write import dump_recipe
from depbuild.steps import toolchain
from depbuild.steps.build import Build
from depbuild.toolchain.environment import name_in

BUILD_HASH_DIGITS = 10


def write_info(build: Build) -> dict[str, Any]:
    """Write `info/` into the stage, and return its index.json."""
    plan, info = build.plan, build.work.stage / "info"
    recipe = recorded.recorded_recipe(build)
    locked = toolchain.section(build)
    assert locked
    remove(info)
    stage = {p: e for p, e in build.work.scan(build.work.stage).items() if e != EMPTY_FOLDER}
    targets = build.result("verify")

    _write_json(info / "paths.json", {"paths": _paths(build, stage), "paths_version": 1})
    write_whole(info / "files", os.fsencode("".join(f"{path}\n" for path in sorted(stage))))
    about = {"license": recipe.license, "extra": {"gpu_targets": targets}}
    _write_json(
        info / "about.json", about | ({"summary": recipe.summary} if recipe.summary else {})
    )
    if recipe.license_file:
        licence = build.work.src / recipe.license_file
        write_whole(info / "licenses" / licence.name, licence.read_bytes())

    write_whole(info / "recipe/recipe.toml", dump_recipe(recipe))
    write_whole(info / "recipe/recipe.lock", dump_lock({plan.platform: locked}))
    for patch in plan.patches:
        write_whole(info / "recipe/patches" / patch.name, patch.content)
    _copy_test(build, info / "recipe" / recorded.TEST_FOLDER)
    _write_json(
        info / "depbuild.json",
        {
            "format": recorded.PACKAGE_FORMAT,
            "library": build.files.library,
            "variant": build.files.variant,
            "source": build.result("fetch"),
            "source_date_epoch": plan.epoch,
            "compilers": build.result("toolchain")["identity"],
            "gpu_targets": targets,
        },
    )

    index = {
        "name": build.name,
        "version": recipe.version,
        "build_number": recipe.build_number,
        "depends": run_dependencies(build),
        "license": recipe.license,
        "subdir": plan.platform,
        "platform": "linux",
        "arch": "aarch64" if plan.platform == "linux-aarch64" else "x86_64",
        "timestamp": plan.epoch * 1000,
    }
    if constraints := _exported(build, ("weak_constrains", "strong_constrains")):
        index["constrains"] = constraints
    # Named after all that it holds, inputs and outputs: one name can never stand for two contents.
    content = digest_of([index, stage, scan(info, build.work.state("info.hashes"))])
    index["build"] = f"h{content[:BUILD_HASH_DIGITS]}_{recipe.build_number}"
    _write_json(info / "index.json", index)
    return index


def run_dependencies(build: Build) -> list[str]:
    major = int(build.plan.cuda.partition(".")[0])
    pin = f"cuda-version >={build.plan.cuda},<{major + 1}"
    exported = [s for s in _exported(build, ("weak", "strong")) if name_in(s) != "cuda-version"]
    return sorted({pin, *exported, *build.plan.recipe.run_requires})


def _exported(build: Build, kinds: tuple[str, ...]) -> list[str]:
    """What the compilers and `requires` ask of packages that are built with them."""
    plan = build.plan
    if plan.recipe.toolchain == "system":
        return []
    facts = toolchain.environment(build).facts()
    names = [f"{tool}_{plan.platform}" for tool in ("gcc", "gxx", "cuda-nvcc", "sysroot")]
    names += map(name_in, plan.recipe.requires)
    exports = [facts[name]["run_exports"] for name in names if name in facts]
    return sorted({spec for table in exports for kind in kinds for spec in table.get(kind, [])})


def _paths(build: Build, stage: Tree) -> list[dict[str, Any]]:
    placeholders = build.result("compile")["placeholders"]
    rows = []
    for name, entry in sorted(stage.items()):
        path = build.work.stage / name
        kind, _, digest = entry.partition(":")
        row: dict[str, Any] = {
            "_path": name,
            "path_type": "softlink" if kind == "link" else "hardlink",
        }
        if path.is_file():  # conda describes a link by what it points to
            row["sha256"] = sha256_of(path) if kind == "link" else digest
            row["size_in_bytes"] = path.stat().st_size
        if name in placeholders:
            row |= {"prefix_placeholder": PLACEHOLDER, "file_mode": placeholders[name]}
        rows.append(row)
    return rows


def _copy_test(build: Build, into: Path) -> None:
    def copy(path: str, file: Path) -> None:
        assert build.plan.test_folder
        shutil.copyfile(build.plan.test_folder / path, file)

    for path, entry in recorded.test_files(build).items():
        if entry != EMPTY_FOLDER:
            place(into, path, entry, copy, scratch=build.work.state("incoming"))


def _write_json(path: Path, value: object) -> None:
    write_whole(path, json.dumps(value, indent=2, sort_keys=True) + "\n")
