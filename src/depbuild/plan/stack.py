"""The plans of some recipes and of all that they require, in the order of building."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from depbuild.arch.cover import unserved
from depbuild.base.errors import DepbuildError, InputError, explained
from depbuild.plan.memo import Planner
from depbuild.plan.model import Plan, Request
from depbuild.recipe.project import RecipeFiles


@dataclass
class Stack:
    """Each table is by the recipe's name."""

    requests: dict[str, Request] = field(default_factory=dict)  # all of them, in order
    plans: dict[str, Plan] = field(default_factory=dict)  # of those that can be built, in order
    mistakes: dict[str, DepbuildError] = field(default_factory=dict)
    blocked: dict[str, str] = field(default_factory=dict)  # why it is skipped


def stack_of(
    requests: Sequence[Request], *, remember: bool = False, if_nightly: Collection[str] = ()
) -> Stack:
    """A recipe named in `if_nightly` is left out if it is off, unless another requires it."""
    stack, asked = Stack(), {request.files.name: request for request in requests}
    if not requests:
        return stack
    planner = Planner(requests[0].files.root)

    def for_dependent(files: RecipeFiles, plan: Plan) -> Request:
        # A trial's source is its own library's, but its targets hold for the whole stack.
        dependent = plan.request
        archs = plan.targets.spec if dependent.quick else dependent.archs
        needs_mark = dependent.is_trial and archs is None
        own = replace(dependent, files=files, archs=archs, source=None, for_trial=needs_mark)
        return asked.get(files.name) or own

    def add(request: Request, *, optional: bool = False) -> None:
        if (name := request.files.name) in stack.requests:
            return
        try:
            plan = planner.plan(request, remember=remember)
            if optional and not plan.recipe.nightly:
                return
            for files in plan.dependencies.recipes:  # no plan is made for a cycle
                add(for_dependent(files, plan))
            below = [files.name for files in plan.dependencies.recipes]
            if lacking := next((one for one in below if one not in stack.plans), None):
                why = f"it requires {lacking}, which has a mistake"
                stack.blocked[name] = stack.blocked.get(lacking, why)
            else:
                for files in plan.dependencies.below.values():
                    _check_gpus(plan, stack.plans[files.name])
                stack.plans[name] = plan
        except Exception as error:  # one recipe's surprise must not end the night for the others
            stack.mistakes[name] = explained(error)
        stack.requests[name] = request

    for request in requests:
        add(request, optional=request.files.name in if_nightly)
    return stack


def _check_gpus(plan: Plan, required: Plan) -> None:
    """Verify proves later that each package holds exactly the targets that are compared here."""
    is_same = (plan.toolkit, plan.targets.code) == (required.toolkit, required.targets.code)
    if is_same or not (plan.recipe.verify.gpu_code and required.recipe.verify.gpu_code):
        return
    if lacking := unserved(plan.targets.runs_on, required.targets.runs_on, plan.platform):
        files = required.files
        raise InputError(
            f"{plan.name} would serve {', '.join(gpu.label for gpu in lacking)}, "
            f"but it requires {required.name}, which does not",
            f"Add to archs in {files.shown(files.folder)} (now {required.targets.spec}), "
            f"or take from those of {plan.name} (now {plan.targets.spec}).",
        )
