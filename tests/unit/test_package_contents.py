"""What a package must not hold, and how its text files are rewritten."""

import shutil
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from depbuild.base.errors import BuildError, DepbuildError
from depbuild.base.reproducible import PLACEHOLDER
from depbuild.package.contents import check_binaries, check_no_clash
from depbuild.package.elf import dynamically_linked
from depbuild.package.pack import check_same
from depbuild.package.text_files import BUILD, PREFIX, rewrite

MARKS = {"/p": PREFIX, "/b": BUILD}
HERE = "${CMAKE_CURRENT_LIST_DIR}/.."
LINK = "gcc -shared -nostdlib f.o"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.cmake", 'set(A "/p/x" /p/y)', 'set(A "HERE/x" HERE/y)'),
        (
            "a.cmake",
            'FUNCTION (f)\nset(A "/p" "(")\nendfunction()\nset(B /p)',
            'FUNCTION (f)\nset(A "CONDA" "(")\nendfunction()\nset(B HERE)',
        ),
        (
            "a.cmake",
            "macro(m)\nmacro(n)\nendmacro()\n# endmacro()\nset(A /p)\nendmacro()",
            "macro(m)\nmacro(n)\nendmacro()\n# endmacro()\nset(A CONDA)\nendmacro()",
        ),
        ("a.cmake", 'set(A [=[/p]=] "macro(" /p)', 'set(A [=[CONDA]=] "macro(" HERE)'),
        ("a.cmake", "cmake_language(DEFER CALL f /p)", "cmake_language(DEFER CALL f CONDA)"),
        ("config.h.cmake", 'f("/p")', 'f("CONDA")'),
        ("Use.cmake", "set(@NAME@ /p)", "set(@NAME@ CONDA)"),
        ("a.cmake", "# From @PACKAGE_INIT@\nset(A /p)", "# From @PACKAGE_INIT@\nset(A HERE)"),
        ("a.pc", "src=/b/s\nCflags: -I /b/i -include /b/c.h -I${src}/i -DA=/b -g", "Cflags: -g"),
        ("a.pc", "prefix=/p\nCflags: -I/b/src -DX", "prefix=${pcfiledir}/..\nCflags: -DX"),
    ],
)
def test_a_path_is_relative_only_where_it_means_the_same(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert rewrite(tmp_path / name, MARKS, "..") == ("CONDA" in expected, "")
    wanted = expected.replace("HERE", HERE).replace("CONDA", PLACEHOLDER)
    assert (tmp_path / name).read_text() == wanted


@pytest.mark.parametrize(
    ("name", "text", "dead"),
    [
        ("a.cmake", 'set(INCLUDES "/b/src/include")', ".../src/include"),
        ("a.h", '#define DATA "file:///b/data"', ".../data"),
        ("a.h", "/*\n  From /b/a.in\n*/\nint x; // and /b/b.in", ""),
        ("a.F90", "! From /b/a.in", ""),
        ("tool", "#!/b/tool", ".../tool"),
        ("a", "# Generated from /b/a.in\n// and /b/b.in", ""),
    ],
)
def test_a_path_into_the_build_is_dead_unless_in_a_comment(tmp_path, name, text, dead):
    (tmp_path / name).write_text(text)
    assert rewrite(tmp_path / name, MARKS, "..").dead_path == dead


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (f"{LINK} -o libx.so; ar rc libx.a f.o", None),
        (f"{LINK} -o libx.so -Wl,-soname,libcuda.so.1", "libx.so: is the GPU driver"),
        ("ln -s libx.so libnvidia-ml.so.1", "libnvidia-ml.so.1: is the GPU driver"),
        (f"{LINK} -o libx.so; cp libx.so ../lib/stubs/libcublas.so", "libx.so: is the GPU driver"),
        (f"{LINK} -o libx.so -zexecstack", "libx.so: asks for an executable stack"),
        ("as </dev/null -o bare.o; ar rc libx.a f.o bare.o", r"libx.a\(bare.o\): asks for an exec"),
        *(
            (
                f"printf '\\{byte}' | dd of=f.o bs=1 seek={at} conv=notrunc; ar rcS x.a f.o",
                "x.a cannot",
            )
            for at, byte in ((58, 1), (62, 1), (62, 77))  # a header's size, and the names' section
        ),
        ("as </dev/null --32 -o i.o; ld -melf_i386 -shared i.o -o x.so", "x.so: is for another"),
    ],
)
def test_binaries_that_would_do_harm_are_refused(tmp_path, made, said):
    script = f"mkdir -p stage lib/stubs; cd stage; echo 'int f;' | gcc -c -xc - -o f.o; {made}"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    stage, toolchain = tmp_path / "stage", SimpleNamespace(platform="linux-64")
    paths, sandbox = [*stage.iterdir()], SimpleNamespace(toolchain=toolchain, toolkit_root=tmp_path)
    binaries = list(dynamically_linked(paths, stage))
    if said:
        with pytest.raises(BuildError, match=f"^{said}"):
            check_binaries(paths, binaries, stage, sandbox)
    else:
        check_binaries(paths, binaries, stage, sandbox)
        assert [one.has_executable_stack for one in binaries] == [False]


def test_a_name_that_a_dependency_has_clashes_as_file_or_folder():
    theirs = {"base": ["include/util.h", "lib/base/x.so", "lib64"], "other": ["include/other.h"]}
    with pytest.raises(BuildError) as refused:
        check_no_clash(["include/util.h", "include/own.h", "lib/base", "lib64/a/y.so"], theirs)
    assert refused.value.cause.startswith("include/util.h (base), lib/base (base), lib64 (base): ")


def test_a_second_format_must_unpack_to_the_same(tmp_path):
    for name in ("one", "two"):
        (tmp_path / "file").write_text(name)
        with tarfile.open(tmp_path / f"{name}.tar.bz2", "w:bz2") as archive:
            archive.add(tmp_path / "file", "lib/file")
    one, two = tmp_path / "one.tar.bz2", tmp_path / "two.tar.bz2"
    with pytest.raises(BuildError, match=r"differs from the tested one\.tar\.bz2 in lib/file"):
        check_same(one, two)
    check_same(one, shutil.copy(one, two))
    two.write_bytes(one.read_bytes()[:-30])
    with pytest.raises(DepbuildError, match="not a readable conda package"):
        check_same(one, two)
