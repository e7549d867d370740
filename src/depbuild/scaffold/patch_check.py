"""Whether a library's patches fit the source that a bump would give it."""

import tempfile
from collections import defaultdict
from pathlib import Path

from depbuild.base import console
from depbuild.patching.apply import check_patches
from depbuild.plan.catalog import Catalog
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.scaffold.bump import Bump
from depbuild.scaffold.draft import drafted
from depbuild.steps.fetch import lay_out

Verdict = tuple[str, str | None]  # a patch, and why it fails if it does


def verdicts_on(bump: Bump, catalog: Catalog) -> dict[Verdict, list[str]]:
    """Each verdict with the recipes that it holds for: a template can fit one and not another."""
    found: dict[Verdict, list[str]] = defaultdict(list)
    folders: dict[object, Path] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for member in bump.moving:
            with drafted(member.files, bump.contents) as draft:
                plan = make_plan(Request(draft), catalog)
            recipe, source = plan.recipe, (plan.recipe.source, plan.recipe.extra_sources)
            if source not in folders:
                folders[source] = plan.pristine
                if plan.pristine != plan.source_folder:
                    folders[source] = Path(scratch, str(len(folders)))
                    lay_out(plan, folders[source])
                if recipe.license_file and not (folders[source] / recipe.license_file).is_file():
                    console.warn(f"license_file: {recipe.version} has no {recipe.license_file}")
            errors = check_patches(folders[source], plan.patches)
            for patch, error in zip(plan.patches, errors, strict=True):
                found[patch.origin, error.cause if error else None].append(member.files.name)
    return found
