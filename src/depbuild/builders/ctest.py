"""Building a recipe's test project against a fresh install, and running its tests."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from depbuild.base.errors import BuildError
from depbuild.base.process import output_of
from depbuild.builders import cmake
from depbuild.builders.failure import run_or_explain
from depbuild.package.recorded import copy_test
from depbuild.plan.model import Plan
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.seal import sealed

GPU_LABEL = "gpu"


@dataclass(frozen=True)
class Result:
    name: str
    status: Literal["passed", "failed", "skipped"]
    needs_gpu: bool = False
    why: str = ""  # it was skipped


def build(
    plan: Plan, sandbox: Sandbox, prefixes: Sequence[Path], env: Mapping[str, str], *, offline: bool
) -> None:
    """All of it, so a test that needs a GPU is compiled and linked on any machine."""
    copy_test(plan, sandbox.src)
    log, defines = plan.work.log("test"), {"CMAKE_SKIP_RPATH": "ON", **plan.target_defines}
    with sealed(plan, sandbox, offline=offline, environments=prefixes):
        cmake.configure_project(
            sandbox,
            sandbox.src,
            defines,
            env=env,
            log=log,
            reads=plan.recipe.build.reads,
            prefixes=prefixes,
            doing="the test",
        )
        ninja = sandbox.program("ninja")
        run_or_explain(
            "building the test", [ninja], log=log, cwd=sandbox.build, env=env, kind="test build"
        )


def run(
    plan: Plan, sandbox: Sandbox, env: Mapping[str, str], no_gpu: str, results: list[Result]
) -> None:
    """`no_gpu` says why GPU tests cannot run, if so. `results` is filled after a failure too."""
    ctest, report = sandbox.program("ctest"), sandbox.tmp / "results.xml"
    listing = output_of([ctest, "--show-only=json-v1"], cwd=sandbox.build, env=env)
    if not (listed := json.loads(listing)["tests"]):
        raise BuildError(
            f"{plan.files.shown(plan.test_folder or sandbox.src)} defines no test",
            "Call enable_testing() and add_test() in its CMakeLists.txt.",
        )
    command: list[str | Path] = [ctest, "--output-on-failure", "--output-junit", report]
    command += ["--label-exclude", f"^{GPU_LABEL}$"] if no_gpu else []
    try:
        run_or_explain(
            "the test", command, log=plan.work.log("test"), cwd=sandbox.build, env=env, kind="test"
        )
    finally:
        cases = ElementTree.parse(report).iter("testcase") if os.path.exists(report) else ()
        ran = {case.get("name"): case for case in cases}
        for test in listed:
            properties = {one["name"]: one["value"] for one in test.get("properties", ())}
            needs_gpu = GPU_LABEL in properties.get("LABELS", ())
            results.append(_result(test["name"], ran.get(test["name"]), needs_gpu, no_gpu))


def _result(name: str, case: ElementTree.Element | None, needs_gpu: bool, no_gpu: str) -> Result:
    if case is None:
        return Result(name, "skipped", needs_gpu, no_gpu if needs_gpu else "it was not reached")
    if (status := case.get("status")) in ("run", "fail"):
        return Result(name, "passed" if status == "run" else "failed", needs_gpu)
    said = next((one.get("message") for one in case.iter("skipped")), None)
    return Result(name, "skipped", needs_gpu, f"the test's own choice ({said or status})")
