"""The locks of Python projects after a bump: the new source may require other packages."""

from dataclasses import replace
from pathlib import Path

from depbuild.base.errors import DepbuildError
from depbuild.plan.catalog import Catalog
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.recipe.lock import dump_lock, platforms_in, read_lock
from depbuild.scaffold.bump import Bump
from depbuild.scaffold.draft import drafted
from depbuild.steps.toolchain import with_wheels


def with_new_locks(bump: Bump, catalog: Catalog) -> tuple[Bump, dict[str, DepbuildError]]:
    """The conda packages stay. Also gives the recipes whose Python packages cannot be solved."""
    locks: dict[Path, bytes] = {}
    failed = {}
    for member in bump.moving if bump.contents else ():
        if member.recipe.build.system != "python":
            continue
        with drafted(member.files, bump.contents) as draft:
            plan = make_plan(Request(draft), catalog)
        try:
            old = read_lock(member.files)
            new = {name: with_wheels(old[name], plan, platforms_in(name)[0]) for name in old}
        except DepbuildError as error:  # such as a patch that no longer applies
            failed[member.files.name] = error
        else:
            locks |= {member.files.lock: dump_lock(new).encode()} if new != old else {}
    return replace(bump, contents={**bump.contents, **locks}), failed
