"""From a recipe and the resolver to a plan, or to every mistake that can be found that early."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from depbuild.arch.resolution import spells_out_ptx
from depbuild.arch.target import Code
from depbuild.base import settings
from depbuild.base.errors import InputError, InputErrors
from depbuild.base.platforms import CROSS_TARGET
from depbuild.patching.load import load_patch
from depbuild.plan.catalog import Catalog
from depbuild.plan.model import Plan, Request
from depbuild.plan.values import values_of
from depbuild.recipe.load import LoadedRecipe, load_recipe
from depbuild.recipe.lock import Needs, fitting_section, name_in, read_lock, section_name
from depbuild.recipe.project import Project
from depbuild.recipe.targets import resolved, spec_of, variables_of
from depbuild.workspace.folder import LONGEST_SANDBOXES, can_hold_sandboxes, is_plain

# CMake, nvcc's shell commands or PATH would take these for syntax.
UNUSABLE_IN_PATHS = '"$,:;\\`|#[]\n'
LONGEST_PATH = 2048  # bytes; half of Linux's limit, which leaves room for a source's own paths


def make_plan(request: Request, catalog: Catalog | None = None) -> Plan:
    files, platform = request.files, request.platform
    errors: list[InputError] = []

    @contextmanager
    def collecting() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            errors.extend(error.errors if isinstance(error, InputErrors) else [error])

    with collecting():
        _check_path(request.work.root, "Move the project.")
    with collecting():
        _check_path(settings.cache_folder(), "Set DEPBUILD_CACHE to another folder.")
        if not can_hold_sandboxes(request.work.sandboxes):
            raise InputError(
                f"{request.work.sandboxes}: a build cannot run in a path with < or > in it, "
                f"or of over {LONGEST_SANDBOXES} bytes",
                "Move the project, or set DEPBUILD_CACHE to a short and plain path.",
            )
    if request.source and not request.source.is_dir():
        errors.append(InputError(f"--source: {request.source} is not a folder", "Unpack it first."))

    loaded = None
    with collecting():
        loaded = load_recipe(files, archs=request.archs, source=request.source, platform=platform)
    if not loaded:
        with collecting():
            read_lock(files)
        raise InputErrors(errors)

    recipe, section = loaded.recipe, section_name(platform, settings.host_platform())
    if request.is_cross:
        with collecting():
            _check_cross(request, loaded)
    with collecting():
        dependencies = (catalog or Catalog(Project(files.root))).dependencies_of(files, recipe)
        if request.prebuilt:
            asked = map(name_in, (*recipe.requires, *recipe.all_run_requires))
            required = sorted(dict(request.prebuilt).keys() & asked)
            dependencies = replace(dependencies, required=tuple(required))
        locked = fitting_section(files, section, Needs.of(recipe, dependencies.required))
    spec = spec_of(recipe, platform) if request.archs is None else request.archs
    try:
        targets = resolved(recipe, spec, platform)
        if request.quick:
            targets = resolved(recipe, _lowest(targets.code), platform)
    except InputError as error:  # the recipe's own list was checked as it was loaded
        raise InputErrors([*errors, InputError(f"--archs: {error.cause}", error.fix)]) from None

    patches, variables = [], variables_of(recipe, targets)
    for name in recipe.patches:
        path, plain = files.patches / name, name.removesuffix(".j2")
        with collecting():
            patch = load_patch(path, name=plain, origin=files.shown(path), variables=variables)
            patches.append(patch)
    if len({patch.name for patch in patches}) < len({patch.origin for patch in patches}):
        cause = f"{loaded.file_of('patches')}: patches: two names differ only by .j2"
        errors.append(InputError(cause, "Rename one: a package records its patches as rendered."))
    with collecting():
        values = values_of(recipe, targets, loaded.file_of)
    runs_scripts = recipe.build.system in ("script", "python") or request.is_cross
    if runs_scripts and not is_plain(request.work.sandboxes):
        cause = f"{request.work.sandboxes}: a script may split this path, and write outside it"
        fix = "Set DEPBUILD_CACHE to a path with only letters, digits, dots and dashes."
        errors.append(InputError(cause, fix))
    if errors:
        raise InputErrors(errors)

    own_folder = files.root / recipe.source.path if recipe.source.path else None
    has_both = bool(targets.code.cubins and targets.code.ptx)
    return Plan(
        request=request,
        recipe=recipe,
        dependencies=dependencies,
        locked=locked,
        toolkit=recipe.release,
        targets=targets,
        ptx_is_optional=has_both and (recipe.optional_ptx or not spells_out_ptx(spec)),
        exceptions=tuple(
            (exception.files, resolved(recipe, exception.archs, platform))
            for exception in recipe.verify.exceptions
        ),
        patches=tuple(patches),
        values=values,
        source_folder=request.source or own_folder,
        source_root=files.root,
        test_folder=files.folder / recipe.test if recipe.test else None,
        epoch=settings.source_date_epoch(),
        follows_machine="native" in spec.lower(),
    )


def _lowest(code: Code) -> str:
    """The one target that, with its PTX, serves most of the GPUs that the whole list does."""
    if code.gfx:
        return str(min(code.gfx))
    return min(code.cubins or code.ptx).dotted + "+PTX" * bool(code.ptx)


def _check_cross(request: Request, loaded: LoadedRecipe) -> None:
    recipe, platform = loaded.recipe, request.platform
    if platform != CROSS_TARGET:
        cause = f"--platform: this machine cannot build for {platform}"
        raise InputError(cause, "Build on such a machine.")
    if recipe.toolchain != "pypi":
        own = request.files.shown(request.files.own)
        can = recipe.has_toolkit_wheels
        raise InputError(
            f'{own}: toolchain: is "{recipe.toolchain}", which cannot cross-build for {platform}',
            f'Set toolchain = "pypi", and run `depbuild lock {request.files.name}`.'
            if can
            else "Only NVIDIA's wheels can, from CUDA 13.0 on. Build on such a machine.",
        )


def _check_path(path: Path, fix: str) -> None:
    shown = os.fsencode(path).decode(errors="backslashreplace")
    if unusable := next((mark for mark in UNUSABLE_IN_PATHS if mark in str(path)), None):
        cause = f"{path}: CMake and nvcc cannot work in a path with {unusable!r} in it"
    elif shown != str(path):
        cause = f"{shown}: conda's installer cannot work in a path that is not UTF-8"
    elif len(os.fsencode(path)) > LONGEST_PATH:
        cause = f"{shown[:100]}...: this path is over the limit of {LONGEST_PATH} bytes"
    else:
        return
    raise InputError(cause, fix)
