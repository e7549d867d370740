"""Newer releases and toolkits for a project's recipes, each with the command that takes it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from depbuild.recipe.project import Project, RecipeFiles
from depbuild.scaffold.outdated.questions import Asker
from depbuild.scaffold.outdated.releases import NewerReleases
from depbuild.scaffold.outdated.toolkits import NewerToolkits


def findings_for(
    project: Project, recipes: Sequence[RecipeFiles], *, offline: bool = False
) -> list[dict[str, Any]]:
    """Each is a `Finding` as plain values, also for a broken recipe or a source that fails."""
    asker = Asker(offline=offline)
    # Each stage sends all of its questions before the next waits for an answer.
    parts = NewerReleases(project, recipes, asker), NewerToolkits(project, recipes, asker)
    for part in parts:
        part.start_checks()
    return [asdict(finding) for part in parts for finding in part.findings()]
