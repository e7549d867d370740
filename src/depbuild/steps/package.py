"""Package: the stage with its metadata, in each of the recipe's formats."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from depbuild.base.files import digest_of, remove
from depbuild.package.recorded import PACKAGE_FORMAT, recorded_recipe, test_files
from depbuild.plan.model import Plan
from depbuild.steps.compile import Staged
from depbuild.steps.fetch import Fetched
from depbuild.steps.options import Options
from depbuild.steps.patch import Patched, source_of
from depbuild.steps.verify import Verified
from depbuild.toolchain.model import Toolchain

if TYPE_CHECKING:
    from depbuild.package.materials import Materials


@dataclass(frozen=True)
class Packed:
    files: Mapping[str, str]  # the tree of packages/
    content: str  # the digest of all that a recipe which requires it is given


def inputs(plan: Plan) -> dict[str, object]:
    recipe = asdict(recorded_recipe(plan, commit=None))
    return {
        **{f"the recipe's {key}": value for key, value in recipe.items()},
        "--quick": plan.request.quick or None,
        "the text of the patches": digest_of([patch.content.hex() for patch in plan.patches]),
        "the test's files": digest_of(test_files(plan)),
        "SOURCE_DATE_EPOCH": plan.epoch,
        "depbuild's package format": PACKAGE_FORMAT,
    }


def faults(plan: Plan, options: Options, result: Packed) -> list[str]:
    whole = result.files.items() <= plan.work.scan(plan.work.packages).items()
    return [] if whole else ["the packed files are missing or were changed"]


def run(
    plan: Plan,
    options: Options,
    fetched: Fetched,
    patched: Patched,
    toolchain: Toolchain,
    staged: Staged,
    verified: Verified,
) -> Packed:
    from depbuild.package.materials import gather
    from depbuild.package.metadata import Provenance, write_infos
    from depbuild.package.pack import pack
    from depbuild.package.split import link_into, split, whole

    toolchain.ensure(sources := options.sources_of(plan))
    tree = fetched.folder_tree or fetched.tree
    licence = plan.recipe.license_file
    origin = Provenance(
        source_tree=tree,
        commit=fetched.commit,
        licence=source_of(plan, patched).file(licence) if licence else None,
        toolchain=toolchain,
        not_enforced=staged.not_enforced,
        cpu_requires=staged.cpu_requires,
        materials=gather(plan, toolchain, sources, tree, fetched.commit, staged.included),
    )
    work, parts = plan.work, split(plan, staged.left_out)
    described = write_infos(plan, origin, parts, staged.placeholders, verified.as_json)
    remove(work.packages)
    if "wheel" in plan.recipe.formats:
        link_into(files := work.packing / ".wheel", work.stage, whole(parts))
        _make_wheel(plan, options, toolchain, files, staged, origin.materials)
    jobs = options.jobs_for(plan) if "tar.bz2" in plan.recipe.formats else None
    for name in parts:
        stem = f"{name}-{plan.recipe.version}-{described.build}"
        pack(work, work.packing / name, stem, plan.epoch, tar_bz2_jobs=jobs)
    remove(work.packing)
    return Packed(work.scan(work.packages), described.content)


def _make_wheel(
    plan: Plan,
    options: Options,
    toolchain: Toolchain,
    files: Path,
    staged: Staged,
    materials: "Materials",
) -> None:
    from depbuild.package.wheel import make_wheel
    from depbuild.sandbox.folder import Sandbox

    sandbox = Sandbox(plan.work.sandbox("test"), toolchain, plan.epoch)
    sandbox.make_anew(options.sources_of(plan), {})
    make_wheel(plan, sandbox, files, staged.placeholders, materials)
    remove(sandbox.root)
