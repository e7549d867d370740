"""Building a package again from what it recorded, and comparing the two."""

from dataclasses import dataclass
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import digest_of, sha256_of
from depbuild.commands.recorded_project import project_of
from depbuild.conda.info import read_json
from depbuild.engine.outcome import Outcome
from depbuild.engine.run import Policy, run_plans
from depbuild.package.pack import contents_of
from depbuild.recipe.load import load_recipe
from depbuild.steps import fetch
from depbuild.steps.options import Options


@dataclass(frozen=True)
class Rebuilt:
    identical: bool
    files: dict[str, str]  # those that differ: "changed", "missing" or "new" in the rebuild


def rebuild(
    package: Path, options: Options, *, near: Path, source: Path | None, keep: Path | None
) -> Rebuilt:
    """`near` is the project in which a source that was a local path is looked for."""
    with project_of(package, keep) as project:
        files = project.files
        recorded = load_recipe(files, check_files=False).recipe.source
        if recorded.path and not source:
            source = near / recorded.path
            if recorded.path == "." or not source.is_dir():
                raise InputError(
                    f"{package}: was built from a local folder", "Name it with --source DIR."
                )

        folder = source and source.resolve()
        plan = project.plan(folder, near)
        if folder and digest_of(fetch.scan_folder(plan)) != project.record["source"]["tree"]:
            console.warn(f"{folder} is not the source that the package was built from")
        done: dict[str, Outcome] = {}
        run_plans([plan], options, Policy(), done)
        if (outcome := done[plan.name]).error:
            raise BuildError(f"{package.name} could not be built again", "See --keep for its logs.")
        alike = (files.root / one for one in outcome.artifacts if one.endswith(package.suffix))
        again = next(one for one in alike if _name_of(one) == _name_of(package))
        if sha256_of(again) == sha256_of(package):
            return Rebuilt(True, {})
        old, new = contents_of(package), contents_of(again)
    states = {
        name: "missing" if name not in new else "new" if name not in old else "changed"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    }
    return Rebuilt(False, states)


def _name_of(package: Path) -> str:
    return str(read_json(package, "index.json")[0]["name"])
