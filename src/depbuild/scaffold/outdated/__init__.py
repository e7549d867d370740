"""Newer releases and toolkits for a project's recipes, each with the command that takes it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from depbuild.recipe.project import Project, RecipeFiles
from depbuild.scaffold.outdated.questions import Inquirer
from depbuild.scaffold.outdated.releases import NewerReleases
from depbuild.scaffold.outdated.toolkits import NewerToolkits


def findings_for(
    project: Project, recipes: Sequence[RecipeFiles], *, offline: bool = False
) -> list[dict[str, Any]]:
    """Each is a `Finding` as plain values, also for a broken recipe or a source that fails."""
    asker = Inquirer(offline=offline)
    # Each stage sends all of its questions before the next waits for an answer.
    parts = NewerReleases(project, recipes, asker), NewerToolkits(project, recipes, asker)
    for part in parts:
        part.start_checks()
    return [asdict(finding) for part in parts for finding in part.findings()]


def rows_of(finding: Mapping[str, Any]) -> list[tuple[str, ...]]:
    versions = " -> ".join(filter(None, (finding["version"], finding["newer"])))
    if finding["kind"] == "toolkit" and versions:
        versions = f"CUDA {versions}"
    # A command has its line to itself, since a reason may quote a server.
    first, *rest = [text for text in (finding["command"], finding["reason"]) if text] or [""]
    head = finding["name"], versions, finding["status"]
    return [(*head, first), *(("", "", "", text) for text in rest)]
