"""The bill of materials tells what really went into each installed binary."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from support.dask_cluster import DaskCluster
from support.projects import REPOSITORY, TestProject
from support.python_projects import NAME as OP
from support.python_projects import add_op
from support.stacks import StackProject

import depbuild
from depbuild.base.files import sha256_of
from depbuild.package import materials
from depbuild.toolchain.model import PackageSources, Toolchain

BILL = "info/sbom.cdx.json"
ARCHIVES = ["used", "unused", "tested", "tried", "merged", "skipped", "partial", "moved"]
WAYS_TO_LINK = """\
cmake_minimum_required(VERSION 3.25)
project(tiny C)
try_compile(TRIED SOURCE_FROM_CONTENT t.c "int tried(void); int main(void) { return tried(); }"
  LINK_LIBRARIES ${SDK}/libtried.a)
if(NOT TRIED)
  message(FATAL_ERROR "the trial did not link")
endif()

add_library(tiny SHARED tiny.c)
target_link_libraries(tiny PRIVATE ${SDK}/libused.a ${SDK}/libunused.a -s -Wl,-Map=own.map)
add_executable(uninstalled main.c)
target_link_libraries(uninstalled ${SDK}/libtested.a)
install(TARGETS tiny)
install(CODE "file(READ own.map MAP)\nif(NOT MAP MATCHES libused)\nmessage(FATAL_ERROR)\nendif()")

add_custom_target(by_hand ALL sh ${CMAKE_SOURCE_DIR}/by_hand.sh ${SDK} ${CMAKE_LINKER})
install(DIRECTORY ${CMAKE_BINARY_DIR}/out/ DESTINATION lib)
install(FILES ${SDK}/libshared.so prebuilt.so DESTINATION lib)
"""
BY_HAND = """\
set -e
mkdir out
ar x $1/libmerged.a && ar rc out/libboth.a merged.o && strip -g out/libboth.a
nm $1/libskipped.a
echo 'int skipped_too(void) { return 7; }' | $CC -O2 -xc -c - -o alike.o
ar r out/libboth.a alike.o
$2 -r -u partial $1/libpartial.a $1/libunused.a -o part.o && ar rc inner.a part.o
cp $1/libmoved.a renamed.a
$CC -shared -Wl,-u,partial,-u,moved inner.a renamed.a -o first-name
rm part.o inner.a renamed.a && strip first-name && mv first-name out/libhand.so
"""


def about(project, built, at=0):
    return json.loads(project.run("about", built["artifacts"][at], "--json").stdout)


def owners(rows):
    """By the other file's name: its package, and our files that have it."""
    return {one["name"]: (one["package"] and one["package"]["name"], one["files"]) for one in rows}


def elsewhere(project, folder, cache):
    other = TestProject(folder, cache)
    for name in ("recipes", "tiny"):
        shutil.copytree(project.root / name, other.root / name)
    return other


@pytest.fixture
def sdk(tmp_path, toolchain):
    (folder := tmp_path / "an sdk").mkdir()
    script = f"""set -e; T={toolchain("13.0")}/bin/x86_64-conda-linux-gnu
for n in {" ".join(ARCHIVES)} shared prebuilt; do
  echo "int $n(void) {{ return 7; }}" | $T-gcc -O2 -fPIC -xc -c - -o $n.o; $T-ar rcs lib$n.a $n.o
done
$T-ld -shared shared.o -o libshared.so; $T-ld -shared prebuilt.o used.o -o prebuilt.so"""
    subprocess.run(script, shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture
def linking(project, sdk):
    shutil.rmtree(project.source)
    project.write("tiny/CMakeLists.txt", WAYS_TO_LINK)
    project.write("tiny/by_hand.sh", BY_HAND.replace("$1", '"$1"'))
    project.write("tiny/tiny.c", "int used(void); int tiny(void) { return used(); }")
    project.write("tiny/main.c", "int tested(void); int main(void) { return tested(); }")
    shutil.copy(sdk / "prebuilt.so", project.source)
    project.set({"license_file": None, "verify.gpu_code": False, "homepage": "https://a.example/"})
    project.set({"build.reads": [str(sdk)], "cmake.defines": {"SDK": str(sdk)}})
    return project


def test_only_what_went_into_an_installed_file_is_listed(linking, sdk, tmp_path):
    built = linking.build()
    found, files = about(linking, built), linking.files(built)
    static = owners(found["static"])
    assert {name: ours for name, (owner, ours) in static.items() if not owner} == {
        "libused.a": ["lib/libtiny.so"],
        "libmerged.a": ["lib/libboth.a"],
        "libpartial.a": ["lib/libhand.so"],
        "libmoved.a": ["lib/libhand.so"],
    }
    assert static["crti.o"] == ("sysroot_linux-64", ["lib/libhand.so", "lib/libtiny.so"])
    assert "Scrt1.o" not in static and "libgcc.a" not in static
    assert owners(found["copied"]) == {"libshared.so": (None, ["lib/libshared.so"])}
    assert found["copied"][0]["sha256"] == sha256_of(sdk / "libshared.so")
    assert found["untraced"] == ["lib/prebuilt.so"]
    licences = {one["name"]: one["license"] for one in found["toolchain"]}
    assert licences["libgcc"] == "GPL-3.0-only WITH GCC-exception-3.1"
    assert found["depbuild"] == depbuild.__version__
    assert found["homepage"] == json.loads(files["info/about.json"])["home"] == "https://a.example/"
    assert tmp_path.name.encode() not in files[BILL]


@pytest.mark.slow
def test_it_is_the_same_from_a_warm_cache_in_another_folder_and_on_a_cluster(
    project, tmp_path, shared_compiler_cache
):
    project.add_small("set_target_properties(tiny PROPERTIES CUDA_SEPARABLE_COMPILATION ON)")
    built = project.build()
    assert owners(about(project, built)["static"])["libcudart_static.a"] == (
        "cuda-cudart-static_linux-64",
        ["lib/libtiny.so"],
    )
    warm = elsewhere(project, tmp_path / "100% é", shared_compiler_cache)
    again = warm.build()
    assert again["compiled"]["local"] == 0 and warm.files(again) == project.files(built)
    with DaskCluster(tmp_path / "cluster") as cluster:
        cluster.add_worker()
        far = elsewhere(project, tmp_path / "far", "off")
        again = far.build("--cluster", cluster.address)
    assert again["compiled"]["remote"] == 1 and far.files(again) == project.files(built)


@pytest.mark.slow
def test_gpu_code_that_a_device_link_took_counts(project):
    linked = "set_target_properties({} PROPERTIES CUDA_SEPARABLE_COMPILATION ON\n"
    linked += "  CUDA_RESOLVE_DEVICE_SYMBOLS ON)\n"
    nested = "__global__ void in() {}\n__global__ void out() { in<<<1, 1>>>(); }\n"
    cmake = "add_library(nested STATIC nested.cu)\ninstall(TARGETS nested)\n"
    cmake += linked.format("tiny") + linked.format("nested")
    project.add_small(cmake, {"nested.cu": nested}, kind="STATIC")
    assert owners(about(project, project.build())["static"]) == {
        "libcudadevrt.a": ("cuda-cudart-static_linux-64", ["lib/libnested.a"])
    }


@pytest.mark.slow
def test_a_later_depbuild_rebuilds_the_same_bytes_and_no_dependent(
    tmp_path, shared_compiler_cache, locked
):
    stack = StackProject(tmp_path / "stack", shared_compiler_cache)
    stack.add_layers({"13.0": locked("13.0")})
    stack.replace("base/CMakeLists.txt", "SHARED", "STATIC")
    first = stack.outcomes("build", "mid-cuda130")
    (base,) = (one for one in about(stack, first["mid-cuda130"])["static"] if "base" in one["name"])
    assert owners([base]) == {"libbase.a": ("base-cuda130", ["lib/libmid.so"])}
    assert base["package"]["license"] == "MIT"

    later = tmp_path / "later"
    shutil.copytree(REPOSITORY / "src/depbuild", later / "depbuild")
    (later / "depbuild/__init__.py").write_text('__version__ = "99.0"\n')
    stack.env["PYTHONPATH"] = str(later)
    for one in stack.outcomes("build", "mid-*").values():
        assert [step["name"] for step in one["steps"]] == ["verify"]
    repacked = stack.build("--always-execute", name="base-cuda130")
    assert about(stack, repacked)["depbuild"] == "99.0"
    assert repacked["artifacts"] != first["base-cuda130"]["artifacts"]
    assert stack.outcomes("build", "mid-*")["mid-cuda130"]["status"] == "up-to-date"
    (mid,) = first["mid-cuda130"]["artifacts"]
    assert "identical, byte for byte" in stack.run("rebuild", mid, "--cached").stdout

    stack.set({"license": "Zlib"}, "base")
    toolchain = about(stack, stack.outcomes("build", "mid-*")["mid-cuda130"])["toolchain"]
    assert [one["license"] for one in toolchain if one["from"] == "project"] == ["Zlib"]


@pytest.mark.slow
def test_a_wheel_lists_what_was_copied_in(tmp_path, shared_compiler_cache):
    op = add_op(TestProject(tmp_path / "project", shared_compiler_cache))
    op.set({"homepage": "https://a.example/op"}, "op")
    built = op.build(name=OP)
    with zipfile.ZipFile(op.root / built["artifacts"][0]) as wheel:
        info, names = "tiny_op-1.0+cu130.dist-info", wheel.namelist()
        bill = wheel.read(f"{info}/sboms/depbuild.cdx.json").decode()
        assert b"Project-URL: Homepage, https://a.example/op\n" in wheel.read(f"{info}/METADATA")
        assert b"sboms/depbuild.cdx.json,sha256=" in wheel.read(f"{info}/RECORD")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(bill) is None
    assert op.run("about", built["artifacts"][0], "--sbom").stdout == bill
    found = about(op, built)
    assert list(owners(found["copied"]).values()) == [
        ("libgomp", [name for name in names if ".libs/" in name])
    ]
    assert owners(found["static"])["crti.o"][1] == [name for name in names if "/_op." in name]
    licences = {one["name"]: one["license"] for one in found["toolchain"]}
    assert licences["six"] == "MIT" and found["untraced"] == []
    rebuilt = op.run("rebuild", built["artifacts"][0], "--cached")
    assert "identical, byte for byte" in rebuilt.stdout


@pytest.mark.slow
def test_a_cross_build_names_nvidias_wheel_and_the_other_processors_libc(project):
    project.add_small().add_from_pypi()
    found = about(project, project.build("--platform", "linux-aarch64", name="tiny-cuda135"))
    static = {one["name"]: one["package"] for one in found["static"]}
    assert static["crti.o"]["name"] == "sysroot_linux-aarch64"
    runtime = static["libcudart_static.a"]
    assert runtime["name"] == "nvidia-cuda-runtime" and "aarch64" in runtime["purl"]
    assert runtime["license"] == "LicenseRef-NVIDIA-Proprietary"


@pytest.mark.slow
@pytest.mark.parametrize("linker", ["ld.bfd", "ld.gold", "ld.lld-15"])
def test_each_linker_is_asked_and_still_answers_questions(project, linker):
    if not (found := shutil.which(linker)):
        pytest.skip(f"this machine has no {linker}")
    kind = linker.removeprefix("ld.").partition("-")[0]
    lto = "-flto -g" if kind == "bfd" else ""
    project.set({"license_file": None, "verify.gpu_code": False})
    project.write("tiny/a.cpp", "#include <string>\nint f(std::string s) { return stoi(s); }\n")
    project.write(
        "tiny/CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.25)
project(tiny CXX)
file(CREATE_LINK {found} ${{CMAKE_BINARY_DIR}}/ld.{kind} SYMBOLIC)
add_compile_options({lto})
add_library(tiny SHARED a.cpp)
target_link_libraries(tiny -static-libstdc++ -B. -fuse-ld={kind} {lto})
execute_process(COMMAND {found} -v OUTPUT_FILE ${{CMAKE_BINARY_DIR}}/v COMMAND_ERROR_IS_FATAL ANY)
install(TARGETS tiny)
install(FILES ${{CMAKE_BINARY_DIR}}/v DESTINATION share)
""",
    )
    built = project.build()
    static = owners(about(project, built)["static"])
    assert static["libstdc++.a"] == ("libstdcxx-devel_linux-64", ["lib/libtiny.so"])
    assert "crti.o" in static and "libgcc.a" not in static
    assert project.files(built)["share/v"] == subprocess.check_output([found, "-v"])


@pytest.mark.slow
def test_a_plain_librarys_wheel_names_its_files_as_they_are_there(project):
    cmake = "set_target_properties(tiny PROPERTIES VERSION 1.2 SOVERSION 1)\n"
    project.add_small(cmake).set({"formats": ["conda", "wheel"]})
    project.run("lock", "*")
    built = project.build()
    conda, wheel = (owners(about(project, built, at)["static"]) for at in (0, 1))
    assert conda["libcudart_static.a"][1] == ["lib/libtiny.so.1.2"]
    assert wheel["libcudart_static.a"][1] == ["tiny/lib/libtiny.so.1"]


@pytest.mark.slow
def test_a_wheels_licence_is_found_when_the_unpacked_wheels_are_gone(tmp_path, monkeypatch, locked):
    (crt,) = (one for one in locked("13.5").packages if one.name == "cuda-crt")
    toolchain = Toolchain(replace(locked("13.5"), packages=(crt,)), "linux-64", "")
    monkeypatch.setenv("DEPBUILD_CACHE", str(tmp_path))
    licences = dict(materials._licences(toolchain, PackageSources()))
    assert licences == {crt.sha256: "LicenseRef-NVIDIA-Proprietary"}
