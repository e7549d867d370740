"""The `info/` folder of a package."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from depbuild.base.files import digest_of, remove, sha256_of, write_whole
from depbuild.base.tree import EMPTY_FOLDER, Tree, scan
from depbuild.launcher import PLACEHOLDER
from depbuild.package import recorded
from depbuild.plan.model import Plan
from depbuild.recipe.lock import dump_lock
from depbuild.recipe.write import dump_recipe
from depbuild.toolchain.environment import name_in
from depbuild.toolchain.model import Toolchain

BUILD_HASH_DIGITS = 10


@dataclass(frozen=True)
class Origin:
    """What a package was made from, beyond its plan."""

    source_tree: str
    commit: str | None
    licence: Path | None
    toolchain: Toolchain


def write_info(
    plan: Plan, origin: Origin, placeholders: Mapping[str, str], gpu_targets: Mapping[str, object]
) -> str:
    """Write `info/` into the stage, and return the package's file name without its ending."""
    info, toolchain = plan.work.stage / "info", origin.toolchain
    recipe = recorded.recorded_recipe(plan, origin.commit)
    remove(info)
    stage = {p: e for p, e in plan.work.scan(plan.work.stage).items() if e != EMPTY_FOLDER}

    paths = _paths(plan.work.stage, stage, placeholders)
    _write_json(info / "paths.json", {"paths": paths, "paths_version": 1})
    write_whole(info / "files", os.fsencode("".join(f"{path}\n" for path in sorted(stage))))
    about = {"license": recipe.license, "extra": {"gpu_targets": gpu_targets}}
    _write_json(
        info / "about.json", about | ({"summary": recipe.summary} if recipe.summary else {})
    )
    if recipe.license_file and origin.licence:
        write_whole(info / "licenses" / Path(recipe.license_file).name, origin.licence.read_bytes())

    write_whole(info / "recipe/recipe.toml", dump_recipe(recipe))
    write_whole(info / "recipe/recipe.lock", dump_lock({plan.platform: toolchain.locked}))
    for patch in plan.patches:
        write_whole(info / "recipe/patches" / patch.name, patch.content)
    recorded.copy_test(plan, info / "recipe" / recorded.TEST_FOLDER)
    _write_json(
        info / "depbuild.json",
        {
            "format": recorded.PACKAGE_FORMAT,
            "library": plan.files.library,
            "variant": plan.files.variant,
            "source": {"tree": origin.source_tree}
            | ({"commit": origin.commit} if origin.commit else {}),
            "source_date_epoch": plan.epoch,
            "compilers": toolchain.identity,
            "gpu_targets": gpu_targets,
        },
    )

    index = {
        "name": plan.name,
        "version": recipe.version,
        "build_number": recipe.build_number,
        "depends": run_dependencies(plan, toolchain),
        "license": recipe.license,
        "subdir": plan.platform,
        "platform": "linux",
        "arch": "aarch64" if plan.platform == "linux-aarch64" else "x86_64",
        "timestamp": plan.epoch * 1000,
    }
    if constraints := _exported(plan, toolchain, ("weak_constrains", "strong_constrains")):
        index["constrains"] = constraints
    # Named after all that it holds, inputs and outputs: one name can never stand for two contents.
    content = digest_of([index, stage, scan(info, plan.work.state("info.hashes"))])
    index["build"] = f"h{content[:BUILD_HASH_DIGITS]}_{recipe.build_number}"
    _write_json(info / "index.json", index)
    return f"{plan.name}-{recipe.version}-{index['build']}"


def run_dependencies(plan: Plan, toolchain: Toolchain) -> tuple[str, ...]:
    major = int(plan.cuda.partition(".")[0])
    pin = f"cuda-version >={plan.cuda},<{major + 1}"
    exported = [
        s for s in _exported(plan, toolchain, ("weak", "strong")) if name_in(s) != "cuda-version"
    ]
    return tuple(sorted({pin, *exported, *plan.recipe.run_requires}))


def _exported(plan: Plan, toolchain: Toolchain, kinds: tuple[str, ...]) -> list[str]:
    """What the compilers and `requires` ask of packages that are built with them."""
    if plan.recipe.toolchain == "system":
        return []
    facts = toolchain.environment.facts()
    names = [f"{tool}_{plan.platform}" for tool in ("gcc", "gxx", "cuda-nvcc", "sysroot")]
    names += map(name_in, plan.recipe.requires)
    exports = [facts[name]["run_exports"] for name in names if name in facts]
    return sorted({spec for table in exports for kind in kinds for spec in table.get(kind, [])})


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
