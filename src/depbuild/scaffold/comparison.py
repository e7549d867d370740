"""What a new recipe changes against the nearest one."""

from depbuild.arch.cover import AnyGpu, all_gpus, service_of, unserved
from depbuild.arch.known import difference
from depbuild.arch.vendor import Targets
from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Section, read_lock
from depbuild.recipe.targets import resolved, spec_of
from depbuild.scaffold.new_version import Added

_PACKAGES = {"nvcc": "cuda-nvcc", "GCC": "gxx_{platform}"}


def described(added: Added) -> str:
    plan, rows = added.plan, []
    tools = (plan.toolkit.vendor.compiler, "GCC")
    if added.nearest and added.nearest.stem.startswith(plan.toolkit.vendor.key):
        try:
            recipe = load_recipe(added.nearest).recipe
            before = resolved(recipe, spec_of(recipe, plan.platform), plan.platform)
            locked = read_lock(added.nearest).get(plan.platform)
        except InputError as error:
            console.warn(f"cannot compare with {added.nearest.name}: {error.cause}")
        else:
            rows = _target_rows(before, plan.targets)
            for tool in tools:
                old = _tool(tool, recipe.toolchain, locked, plan.platform)
                new = _tool(tool, plan.recipe.toolchain, added.section, plan.platform)
                rows.append((tool, f"{new}, as before" if old == new else f"{old} -> {new}"))
    head = f"{added.files.name}, against {added.nearest.name}" if added.nearest and rows else ""
    rows = rows or [
        (tool, _tool(tool, plan.recipe.toolchain, added.section, plan.platform)) for tool in tools
    ]
    rows.insert(0, ("targets", plan.targets.spec))
    if added.nearest and added.copied_keys:
        rows.append((f"copied from {added.nearest.own.name}", ", ".join(added.copied_keys)))
    return f"{head or added.files.name}:\n{console.table([('', *row) for row in rows])}"


def _target_rows(before: Targets, after: Targets) -> list[tuple[str, str]]:
    was, now = before.runs_on, after.runs_on
    lost, gained = unserved(was, now), unserved(now, was)
    slowed = [g for g in all_gpus() if (service_of(g, was), service_of(g, now)) == ("cubin", "jit")]
    optional = {"GPUs left with only PTX": slowed, "GPUs that gain cover": gained}
    return [
        ("targets gained", str(difference(after.code, before.code)) or "none"),
        ("targets lost", str(difference(before.code, after.code)) or "none"),
        ("GPUs that lose cover", _labels(lost) or "none"),
        *((head, _labels(gpus)) for head, gpus in optional.items() if gpus),
    ]


def _labels(gpus: list[AnyGpu]) -> str:
    return ", ".join(gpu.label for gpu in gpus)


def _tool(tool: str, toolchain: str, section: Section | None, platform: str) -> str:
    if toolchain == "system":
        return "the system's"
    name = _PACKAGES[tool].format(platform=platform)
    packages = section.packages if section else ()
    return next((package.version for package in packages if package.name == name), "not locked")
