"""The story of docs/new-cuda-version.md: a new release and a new toolkit on one day."""

import json
import shlex
import shutil
from pathlib import Path

from support.projects import TestProject
from support.upstreams import Upstreams

CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(solver CUDA)
set(CMAKE_CUDA_STANDARD 14)
set(CMAKE_CUDA_ARCHITECTURES {archs})
add_library(solver SHARED panel.cu)
install(TARGETS solver)
"""
# It keeps WIDTH numbers in registers, as a factorisation keeps a row.
KERNEL = """\
template <int WIDTH> __device__ void panel(double *x) {
  double row[WIDTH];
  for (int i = 0; i < WIDTH; ++i) row[i] = ((volatile double *)x)[i];
  for (int i = 0; i < WIDTH; ++i) ((volatile double *)x)[WIDTH - i] = row[WIDTH - 1 - i];
}
static __global__ void factor(double *x) { ROW; }
void solve(double *x) { factor<<<1, 1024>>>(x); }
"""
PATCH = """\
Build for the recipe's targets.

--- a/CMakeLists.txt
+++ b/CMakeLists.txt
@@ -3,3 +3,3 @@
 set(CMAKE_CUDA_STANDARD 14)
-set(CMAKE_CUDA_ARCHITECTURES 70)
+set(CMAKE_CUDA_ARCHITECTURES {{ cmake_archs }})
 add_library(solver SHARED panel.cu)
"""


def release(archs, width):
    kernel = KERNEL.replace("ROW", f"panel<{width}>(x)")
    return {"CMakeLists.txt": CMAKE.format(archs=archs), "panel.cu": kernel, "LICENSE": "MIT"}


def test_a_library_goes_through_the_whole_day(tmp_path, shared_compiler_cache):
    project = TestProject(tmp_path / "project", shared_compiler_cache).add_tiny("solver")
    shutil.rmtree(project.source)
    project.env["no_proxy"] = "127.0.0.1"
    patch = project.write("patches/solver/archs.patch.j2", PATCH)

    def findings():
        listed = json.loads(project.run("outdated", "--json").stdout)["findings"]
        return {one["newer"]: one["command"] for one in listed}

    def take(command):
        return project.start(*shlex.split(command)[1:]).communicate()

    with Upstreams(tmp_path / "served") as upstreams:
        source = upstreams.tag("solver", "1.0", release(70, width=8))
        project.set({"source": source, "patches": [patch.name]}, "solver")
        (old,) = project.build(name="solver-cuda130")["artifacts"]
        upstreams.tag("solver", "1.1", release(75, width=40))
        upstreams.more_tags("solver", "v1.2rc1")

        night = project.run("nightly").stdout
        assert "depbuild bump solver 1.1" in night
        assert "depbuild bump solver 1.1" in (project.root / "build/report/report.html").read_text()
        commands = findings()
        assert commands["13.5"].startswith("depbuild new solver --cuda 13.5")
        assert "--refresh" in "".join(take(commands["1.1"]))

        stopped = json.loads(
            project.run("patch", "solver-cuda130", "--refresh", "--json", status=1).stdout
        )
        assert [one["status"] for one in stopped["patches"]] == ["conflict"]
        marked = project.root / Path(stopped["work_tree"], "CMakeLists.txt")
        assert "<<<<<<<" in marked.read_text() and "ARCHITECTURES 75" in marked.read_text()
        marked.write_text(CMAKE.format(archs="80-real"))
        project.run("patch", "solver-cuda130", "--amend")
        assert "75)\n+set(CMAKE_CUDA_ARCHITECTURES {{ cmake_archs }})\n" in patch.read_text()

        take(commands["13.5"])
        (new,) = project.build(name="solver-cuda135")["artifacts"]

    assert "/solver-cuda135-1.1-" in new
    (loss,) = json.loads(project.run("diff", old, new, "--json", status=1).stdout)["losses"][
        "threads"
    ]
    (target,) = loss["targets"]
    assert loss["name"] == "factor(double*)"
    assert target["old"]["largest_block"] == 1024 > target["new"]["largest_block"]
    assert "factor(double*)" in project.run("diff", old, new, status=1).stdout
