"""Why a recipe was rebuilt."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from depbuild.base.errors import InputError
from depbuild.engine.outcome import Outcome
from depbuild.report.diffs import package_before


def why_rebuilt(outcome: Outcome, root: Path) -> list[str]:
    own = list(dict.fromkeys(change for step in outcome.steps for change in step.changes))
    if not own and outcome.status == "built":
        # A fresh work folder, as in CI, remembers nothing. The channel does.
        if not outcome.published:
            return ["nothing changed: the same package as before"]
        with suppress(InputError, OSError, LookupError, ValueError):
            own = _since_the_last_build(root / outcome.artifacts[0])
    return [re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28}\b", r"\1", why) for why in own]


def _since_the_last_build(package: Path) -> list[str]:
    if not (last := package_before(package)):
        return ["first build in the channel"]
    before, now = _inputs(last), _inputs(package)
    changes = [
        f"{label} changed from {old} to {new}"
        if isinstance(old, str) and isinstance(new, str)
        else f"{label} changed"
        for label in now | before
        if (old := before.get(label)) != (new := now.get(label))
    ]
    return changes or ["the same inputs gave other files"]


def _inputs(package: Path) -> dict[str, Any]:
    """What a package records that it was built from, by label."""
    from depbuild.conda.info import read_info

    info = read_info(package, "recipe/", "depbuild.json")
    facts = json.loads(info.pop("depbuild.json"))
    recipe = tomllib.loads(info.pop("recipe/recipe.toml").decode())
    recipe["source"].pop("rev", None)  # the commit, which has its own label
    commit = facts["source"].get("commit")
    return {
        **({"the source's commit": commit} if commit else {"the source": facts["source"]}),
        **{f"the recipe's {key}": value for key, value in recipe.items()},
        "the toolchain": [info.pop("recipe/recipe.lock"), facts["compilers"]],
        **{name: [content] for name, content in facts.get("built_with", {}).items()},
        "SOURCE_DATE_EPOCH": facts["source_date_epoch"],
        **{name.removeprefix("recipe/"): content for name, content in info.items()},
    }
