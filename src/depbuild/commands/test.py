"""Running a package's recorded test on a machine that has no project."""

from pathlib import Path

from depbuild.base.errors import BuildError, InputError
from depbuild.builders.ctest import Result
from depbuild.commands.recorded_project import project_of, record_of
from depbuild.steps import test, toolchain
from depbuild.steps.options import Options


def retest(
    package: Path, options: Options, results: list[Result], *, near: Path, keep: Path | None
) -> None:
    """`results` is filled after a failure too."""
    if record_of(package)["format"] < 2:
        raise InputError(
            f"{package}: is from depbuild 0.1.0, which did not record all that its test needs",
            "Build it again with this depbuild, and test that package.",
        )
    with project_of(package, keep) as project:
        plan = project.plan(source=project.files.folder, near=near)  # no source is read
        runs_on = project.record["gpu_targets"]["runs_on"]
        try:
            tools = toolchain.run(plan, options)
            test.try_package(plan, options, tools, package.resolve(), runs_on, results)
        except BuildError as error:
            if not keep and str(project.files.root) in str(error):
                error.fix += "\nThat folder is gone now. To keep it, add --keep DIR."
            raise
