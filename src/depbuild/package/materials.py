"""What a build was made from, as each of its packages' bills of materials tells it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from depbuild import __version__
from depbuild.base import settings
from depbuild.base.cache_usage import UNPACKED
from depbuild.conda.info import read_json
from depbuild.package.included import Included
from depbuild.package.recorded import recorded_recipe
from depbuild.plan.model import Plan
from depbuild.recipe.lock import Package, Wheel
from depbuild.recipe.model import Recipe
from depbuild.toolchain.model import OwnPackage, PackageSources, Toolchain


@dataclass(frozen=True)
class Materials:
    recipe: Recipe  # as it is recorded
    library: str
    platform: str
    source_tree: str
    patches: Mapping[str, str]  # the hash of each, in order
    locked: Sequence[Package | Wheel]
    compilers: str  # the toolchain's identity
    made_by: str | None = None  # depbuild's version
    own: Sequence[OwnPackage] = ()
    licences: Mapping[str, str] = field(default_factory=dict)  # by owner, as `Included` has it
    included: Sequence[Included] = ()


def gather(
    plan: Plan,
    toolchain: Toolchain,
    sources: PackageSources,
    source_tree: str,
    commit: str | None,
    included: Sequence[Included],
) -> Materials:
    locked = toolchain.environment
    return Materials(
        recorded_recipe(plan, commit),
        plan.files.library,
        plan.platform,
        source_tree,
        {patch.name: patch.digest for patch in plan.patches},
        (*locked.packages, *locked.tools, *locked.wheels),
        toolchain.identity,
        plan.made_by or __version__,
        toolchain.own,
        dict(_licences(toolchain, sources)),
        included,
    )


def _licences(toolchain: Toolchain, sources: PackageSources) -> Iterator[tuple[str, str]]:
    """Each as its own package gives it. A channel's index may say otherwise, and may change."""
    locked = toolchain.environment
    for one, _, record in locked.records(lambda package: not package.wheel):
        yield one.sha256, record.get("license") or ""
    for own in toolchain.own:
        yield own.name, read_json(sources.archive_of(own.name), "index.json")[0].get("license", "")
    for wheel in locked.all_wheels:
        yield wheel.sha256, _licence_in(_metadata_of(wheel, toolchain, sources))


def _metadata_of(wheel: Wheel, toolchain: Toolchain, sources: PackageSources) -> Path:
    """A toolchain lacks that of NVIDIA's wheels, and stays whole if the unpacked ones are lost."""
    store, pattern = settings.cache_folder() / "toolchains" / UNPACKED, "*.dist-info/METADATA"
    if not any((store / wheel.stem).glob(pattern)):
        from depbuild.conda.unpacked import sound
        from depbuild.recipe.lock import DEFAULT_PYTHON
        from depbuild.toolchain.site_packages import unpack

        python = toolchain.locked.python or DEFAULT_PYTHON
        with sound([wheel]):
            store.mkdir(exist_ok=True)
            unpack([wheel], store, python, sources.indexes, offline=sources.offline)
    return min((store / wheel.stem).glob(pattern))


def _licence_in(metadata: Path) -> str:
    from email.parser import HeaderParser

    fields = HeaderParser().parsestr(metadata.read_text("utf-8", "replace"))
    named = fields.get("License", "").strip()
    kinds = (one for one in fields.get_all("Classifier", ()) if one.startswith("License ::"))
    return (
        fields.get("License-Expression")
        or ("" if "\n" in named or named == "UNKNOWN" else named)  # some put the whole text there
        or ", ".join(one.rpartition(" :: ")[2] for one in kinds)
    )
