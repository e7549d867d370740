"""What a package asks for follows from its binaries."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from depbuild.arch import resolve
from depbuild.package.elf import Linked, dynamically_linked
from depbuild.package.floors import floors
from depbuild.package.needs import driver_floor, held_to
from depbuild.toolchain.model import Compilers

CONDA = SimpleNamespace(system=None)
SYSTEM = SimpleNamespace(system=Compilers("nvcc", "gcc", "g++", "/usr"))


@pytest.mark.parametrize(
    ("version", "sonames", "spec"),
    [
        ("1.4.2", ["libx.so.1"], "x >=1.4.2,<2.0a0"),
        ("1.4.2", ["libx.so.1", "liby.so.1.4"], "x >=1.4.2,<1.5.0a0"),
        ("1.4.2", ["libx-1.4.so"], "x >=1.4.2,<1.5.0a0"),
        ("1.4.2", ["libx.so"], "x >=1.4.2,<2.0a0"),
        ("10.1", ["libx.so.1"], "x ==10.1"),
        ("2024.10.26", ["libblaspp.so.1"], "x ==2024.10.26"),
        ("1.4rc1", ["libx.so.1.4rc1"], "x ==1.4rc1"),
        ("1", ["libx.so.1.0"], "x ==1"),
    ],
)
def test_a_dependent_is_held_to_the_versions_that_keep_the_sonames(version, sonames, spec):
    assert held_to("x", version, sonames) == spec


@pytest.mark.parametrize(
    ("versions", "declared", "added"),
    [
        ("GLIBC_2.2.5 GLIBC_2.34 GLIBC_2.4", [], {"__glibc >=2.34"}),
        ("GLIBC_2.17", ["__glibc >=2.28,<3.0.a0"], set()),
        ("GLIBCXX_3.4 CXXABI_1.3 GCC_3.0 GCC_7.0.0", [], {"libstdcxx >=5", "libgcc >=7"}),
        ("GLIBCXX_3.4.30 CXXABI_1.3.15", [], {"libstdcxx >=14"}),
        ("GLIBCXX_3.4.34", ["libstdcxx >=14"], {"libstdcxx >=15"}),
        ("GLIBCXX_3.4.34", ["libstdcxx >=15"], set()),
        ("libcudart.so.13 CXXABI_TM_1 OMP_1.0", [], set()),
    ],
)
def test_floors_come_from_symbol_versions(versions, declared, added):
    binary = Linked(Path("x"), "EM_X86_64", (), (), "", tuple(versions.split()), False)
    assert floors([binary], CONDA, declared, has_objects=False) == added


def test_a_real_librarys_floor_and_that_of_objects(tmp_path):
    code = "void *reallocarray(); int puts(); void *f() { puts(0); return reallocarray(0, 1, 1); }"
    link = ["gcc", "-w", "-fno-builtin", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "x.so"]
    subprocess.run(link, input=code, text=True, check=True)
    binaries = list(dynamically_linked([tmp_path / "x.so"], tmp_path))
    assert floors(binaries, SYSTEM, [], has_objects=False) == {"__glibc >=2.26"}
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    gcc = subprocess.check_output(["g++", "-dumpversion"], text=True).strip()
    expected = {f"__glibc >={glibc}", f"libstdcxx >={gcc}"}
    assert floors(binaries, SYSTEM, [], has_objects=True) == expected


@pytest.mark.parametrize(
    ("archs", "needs_driver"),
    [("compute_80", True), ("8.0;compute_90", True), ("8.0+PTX", False), ("8.0;compute_86", False)],
)
def test_a_target_that_only_ptx_serves_needs_the_toolkits_driver(archs, needs_driver):
    limits = driver_floor([resolve(archs, "12.8").code], "12.8")
    assert limits == ({"__cuda >=12.8"} if needs_driver else set())
