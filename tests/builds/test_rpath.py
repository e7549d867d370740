"""An RPATH leads to the folders of the package and of its dependencies, and nowhere else."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from depbuild.base.errors import BuildError
from depbuild.package.elf import dynamically_linked
from depbuild.package.rpath import set_rpaths

SCRIPT = """
mkdir -p stage/bin env/conda-meta env/opt/base env/lib/stubs
link() { gcc -shared -nostdlib -xc /dev/null -xnone -Wl,--no-as-needed "$@"; }
link -o env/opt/base/libbase.so -Wl,-soname,libbase.so
link -o env/lib/stubs/libcuda.so.1 -Wl,-soname,libcuda.so.1
link -o stage/bin/tool -Wl,--defsym=build=0 env/opt/base/libbase.so env/lib/stubs/libcuda.so.1 \\
    -Wl,-rpath,$PWD/env/plugins:$PWD/env/lib/stubs:$PWD/env/lib/gcc/15:/usr/local/lib:$PWD/build
"""


def test_a_dependencys_folder_is_found_and_a_failure_of_patchelf_is_told(tmp_path, toolchain):
    subprocess.run(["bash", "-ec", SCRIPT], cwd=tmp_path, check=True)
    stage, env, tool = tmp_path / "stage", tmp_path / "env", tmp_path / "stage/bin/tool"
    files = ["opt/base/libbase.so", "lib/stubs/libcuda.so.1"]
    (env / "conda-meta/base-1-0.json").write_text(json.dumps({"files": files}))
    sandbox = SimpleNamespace(
        prefix=env,
        sysroot=env / "sysroot",
        install_prefix=tmp_path / "prefix",
        toolchain=SimpleNamespace(environment=SimpleNamespace(prefix=tmp_path / "locked")),
        program=lambda name: toolchain("13.0") / "bin" / name,
    )
    binaries = list(dynamically_linked([tool], stage))
    set_rpaths([tool], binaries, stage, sandbox)
    (after,) = dynamically_linked([tool], stage)
    assert after.rpath == ("$ORIGIN/../plugins", "$ORIGIN/../lib", "$ORIGIN/../opt/base")
    assert bytes(tmp_path) not in tool.read_bytes()

    tool.write_bytes(tool.read_bytes()[:200])
    with pytest.raises(BuildError, match=r"^cannot set the RPATH of bin/tool: patchelf failed"):
        set_rpaths([tool], binaries, stage, sandbox)
