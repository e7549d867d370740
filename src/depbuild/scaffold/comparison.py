"""What a new recipe changes against the nearest one."""

from depbuild.arch.cover import AnyGpu, all_gpus, service_of, unserved
from depbuild.arch.known import difference
from depbuild.arch.vendor import Targets
from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.plan.model import Plan
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Section, read_lock
from depbuild.recipe.targets import resolved, spec_of
from depbuild.scaffold.new_version import Added


def described(added: Added) -> str:
    plan, nearest, head = added.plan, added.nearest, added.files.name
    tools = _tools(plan, plan.recipe.toolchain, plan.locked)
    rows = list(tools.items())
    if nearest and nearest.stem.startswith(plan.toolkit.vendor.key):
        try:
            recipe = load_recipe(nearest).recipe
            before = resolved(recipe, spec_of(recipe, plan.platform), plan.platform)
            old = _tools(plan, recipe.toolchain, read_lock(nearest).get(plan.platform))
        except InputError as error:
            console.warn(f"cannot compare with {nearest.name}: {error.cause}")
        else:
            head += f", against {nearest.name}"
            rows = _target_rows(before, plan.targets) + [
                (tool, f"{new}, as before" if old[tool] == new else f"{old[tool]} -> {new}")
                for tool, new in tools.items()
            ]
    rows.insert(0, ("targets", plan.targets.spec))
    if nearest and added.copied_keys:
        rows.append((f"copied from {nearest.own.name}", ", ".join(added.copied_keys)))
    return f"{head}:\n{console.table([('', *row) for row in rows])}"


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


def _tools(plan: Plan, toolchain: str, section: Section | None) -> dict[str, str]:
    """The version of each compiler."""
    packages = {plan.toolkit.vendor.compiler: "cuda-nvcc", "GCC": f"gxx_{plan.platform}"}
    if toolchain == "system":
        return dict.fromkeys(packages, "the system's")
    locked = {package.name: package.version for package in section.packages} if section else {}
    return {tool: locked.get(package, "not locked") for tool, package in packages.items()}
