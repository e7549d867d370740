"""The machine's own compilers, also behind a script such as Debian's /usr/bin/nvcc."""

import os
import shutil

import pytest
from support.projects import system_lock


@pytest.mark.slow
def test_the_real_tools_behind_a_wrapper_decide(project, toolchain, tmp_path):
    project.add_small().set({"toolchain": "system"})
    project.write("recipes/tiny/cuda130.lock", system_lock())
    whole, kit = toolchain("13.0"), tmp_path / "kit"
    project.append(
        "tiny/CMakeLists.txt", f"target_include_directories(tiny PRIVATE {kit}/headers)\n"
    )
    for folder in ("bin", "nvvm/bin", "headers"):
        (kit / folder).mkdir(parents=True)
    for name in ("nvcc", "cudafe++", "ptxas", "fatbinary", "nvlink", "cuobjdump", "crt"):
        (kit / "bin" / name).symlink_to(whole / "bin" / name)
    for name in ("include", "lib", "lib64"):
        (kit / name).symlink_to(whole / "targets/x86_64-linux" / name.removesuffix("64"))
    (kit / "nvvm/libdevice").symlink_to(whole / "nvvm/libdevice")
    shutil.copy(whole / "bin/nvcc.profile", kit / "bin")

    def script(path, program, comment=""):
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(f'#!/bin/sh\n#{comment}\nexec "{program}" "$@"\n')
        path.chmod(0o755)

    script(kit / "nvvm/bin/cicc", whole / "nvvm/bin/cicc")
    script(tmp_path / "usr/bin/nvcc", kit / "bin/nvcc")
    compilers = whole / "bin/x86_64-conda-linux-gnu"
    project.env |= {"CC": f"{compilers}-gcc", "CXX": f"{compilers}-g++", "CUDA_HOME": ""}
    project.env["PATH"] = f"{tmp_path}/usr/bin{os.pathsep}{os.environ['PATH']}"

    assert project.build()["compiled"]["local"] == 1
    assert project.build()["status"] == "up-to-date"
    for text in ("#warning new", "#warning edited"):
        (kit / "headers/cuda_runtime.h").write_text(f"{text}\n#include_next <cuda_runtime.h>\n")
        built = project.build()
        assert "headers/cuda_runtime.h" in built["steps"][0]["reasons"][0]
        assert text in (project.work / "logs/compile.log").read_text()
    script(kit / "nvvm/bin/cicc", whole / "nvvm/bin/cicc", "upgraded")
    project.write("tiny/f.c", "int gone(); int f() { return gone(); }")
    project.append("tiny/CMakeLists.txt", "target_sources(tiny PRIVATE f.c)")
    upgraded = project.build(status=1)
    assert (upgraded["compiled"]["local"], upgraded["target_steps_reused"]) == (2, 0)
    assert "nothing that it links defines gone" in upgraded["error"]
