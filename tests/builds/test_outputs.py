"""One compile, and several packages: `[outputs.*]` and `exclude`."""

import ctypes
import json
import shutil
import zipfile

import pytest
from support.projects import NAME, package_files
from support.stacks import StackProject

from depbuild.conda import installer

RUNTIME, TOOLS, DOCS = "libtiny-cuda130", f"{NAME}-tools", f"{NAME}-docs"
CMAKE = """\
set_target_properties(tiny PROPERTIES VERSION 1.0 SOVERSION 1)
add_executable(tool tool.c)
target_link_libraries(tool tiny)
install(TARGETS tool)
install(FILES tiny.h DESTINATION include)
install(FILES tiny.h DESTINATION share/doc/tiny RENAME manual.txt)
install(FILES tiny.h DESTINATION share/doc/tiny/old RENAME notes.txt)
"""
FILES = {
    "tiny.h": "int tiny(float *);",
    "tool.c": "int tiny(void *); int main() { return tiny(0) != 7; }",
}
OUTPUTS = {
    "runtime": {"name": "libtiny-{{ toolkit }}", "files": ["lib/*.so.*"]},
    "tools": {"files": "bin"},
    "docs": {"files": ["share/doc/**"]},
}


@pytest.fixture
def split(project):
    project.add_small(CMAKE, FILES).set({"outputs": OUTPUTS, "exclude": ["**/old"]})
    return project


def packages_of(project, built):
    """By name: each one's path, its files less info/, and its info/'s JSON."""
    found = {}
    for path in (project.root / one for one in built["artifacts"] if one.endswith(".conda")):
        files = package_files(path)
        info = {
            n[5:-5]: json.loads(files[n])
            for n in files
            if n.startswith("info/") and n.endswith(".json")
        }
        found[info["index"]["name"]] = path, {n for n in files if not n.startswith("info/")}, info
    return found


def names_in(info):
    return {spec.split()[0] for spec in info["index"]["depends"]}


def listed(channel):
    return set(json.loads((channel / "linux-64/repodata.json").read_text())["packages.conda"])


def test_each_package_has_its_files_and_what_they_need(split, tmp_path):
    packages = packages_of(split, split.build())
    assert {name: files for name, (_, files, _) in packages.items()} == {
        NAME: {"include/tiny.h", "lib/libtiny.so"},
        RUNTIME: {"lib/libtiny.so.1", "lib/libtiny.so.1.0"},
        TOOLS: {"bin/tool"},
        DOCS: {"share/doc/tiny/manual.txt"},
    }
    main, runtime, tools, docs = (packages[name][2] for name in (NAME, RUNTIME, TOOLS, DOCS))
    assert next(iter(packages)) == NAME
    assert f"{RUNTIME} ==1.0 {runtime['index']['build']}" in main["index"]["depends"]
    assert names_in(main) == {RUNTIME, TOOLS, DOCS, "cuda-version"}
    assert {"libgcc", "cuda-version"} <= names_in(runtime) and names_in(docs) == set()
    assert RUNTIME in names_in(tools) and "libstdcxx" not in names_in(tools)
    assert main["run_exports"] == runtime["run_exports"] == {"weak": [f"{RUNTIME} >=1.0,<2.0a0"]}
    cubins = [one["depbuild"]["gpu_targets"]["cubins"] for one in (main, runtime, docs)]
    assert cubins == [["80"], ["80"], []]
    is_billed = [
        "libcudart_static.a" in json.dumps(one["sbom.cdx"]) for one in (runtime, main, docs)
    ]
    assert is_billed == [True, False, False]
    assert "libtiny-cuda129 <0.0a0" in runtime["index"]["constrains"]

    installer.install([packages[RUNTIME][0]], tmp_path / "env")
    assert ctypes.CDLL(tmp_path / "env/lib/libtiny.so.1").tiny(None) == 7

    split.set({"outputs.docs": None, "exclude": ["share"]})
    again = split.build()
    assert again["ran"][0] == "verify" and len(again["artifacts"]) == 3
    assert len(listed(split.root / "dist")) == 7
    split.run("prune", "--keep", "1")
    assert {f"dist/linux-64/{name}" for name in listed(split.root / "dist")} == {
        *again["artifacts"]
    }

    for keys, told in [
        ({"exclude": ["share", "*.h"]}, "exclude: '*.h' matches no installed file"),
        (
            {"outputs.tools.files": ["bin", "lib"]},
            "and so does outputs.runtime",
        ),
        (
            {"outputs.runtime.files": ["include"]},
            f"tool in {TOOLS} needs lib/libtiny.so.1, which no",
        ),
        (
            {"outputs.runtime.files": ["lib/*.so.*.*"], "outputs.tools": None},
            f"libtiny.so.1.0 in {RUNTIME} needs lib/libtiny.so.1, which no",
        ),
    ]:
        recipe = (split.root / "recipes/tiny/recipe.toml").read_text()
        split.set(keys)
        assert told in split.build(status=2)["error"]
        split.write("recipes/tiny/recipe.toml", recipe)


@pytest.mark.slow
def test_a_split_loses_nothing_that_is_needed_and_not_linked(split):
    split.append("tiny/CMakeLists.txt", "install(CODE [[file(CREATE_LINK ../share/doc ")
    split.append("tiny/CMakeLists.txt", "${CMAKE_INSTALL_PREFIX}/bin/help SYMBOLIC)]])")
    split.set({"requires": ["zlib"], "run_requires": ["bzip2", "cuda-cudart-dev"]})
    split.set({"outputs.runtime.run_requires": [DOCS], "outputs.runtime.summary": "Only this"})
    split.set({"run_exports": [f"{RUNTIME} ==1.0"]})
    split.run("lock", NAME)
    packages = packages_of(split, split.build())
    main, runtime, tools, docs = (packages[name][2] for name in (NAME, RUNTIME, TOOLS, DOCS))
    asked = {"libzlib", "bzip2", "cuda-cudart-dev"}
    assert (asked & names_in(main), asked & names_in(runtime)) == (asked, {"libzlib", "bzip2"})
    assert f"{DOCS} ==1.0 {docs['index']['build']}" in runtime["index"]["depends"]
    assert DOCS in names_in(tools) and names_in(docs) == set()
    assert runtime["run_exports"] == {"weak": [f"{RUNTIME} ==1.0"]}
    assert runtime["sbom.cdx"]["metadata"]["component"]["description"] == "Only this"


@pytest.mark.slow
def test_exclude_gives_what_a_clean_build_would_and_breaks_no_cmake_package(project):
    cmake = """
set_target_properties(tiny PROPERTIES VERSION 1.0 SOVERSION 1)
add_library(plug SHARED plug.c)
add_library(whole STATIC plug.c)
target_link_libraries(tiny PRIVATE plug)
install(TARGETS plug DESTINATION lib/plug)
install(TARGETS whole EXPORT tinyConfig)
install(EXPORT tinyConfig DESTINATION lib/cmake/tiny)
install(FILES plug.c DESTINATION info/deep)
"""
    project.add_small(cmake, {"plug.c": "int plug;"}).set({"exclude": ["info"]})
    project.build()
    project.set({"exclude": ["info", "lib/*.a"]})
    assert "leaves out lib/libwhole.a, which lib/cmake/tiny/" in project.build(status=2)["error"]
    project.set({"exclude": ["info"], "outputs.dev.files": ["lib/cmake"]})
    assert "needs lib/libwhole.a, which no output takes" in project.build(status=2)["error"]
    project.set({"exclude": ["info", "lib/*.a", "lib/cmake"], "outputs": None})
    assert project.build()["ran"][0] == "verify"
    project.set({"exclude": ["info", "lib/plug"], "verify.external_libraries": ["libplug.so"]})
    assert project.build()["ran"][0] == "compile"
    project.set({"exclude": ["info", "lib/libtiny.so", "lib/libtiny.so.1"]})
    assert "by which programs load libtiny.so.1.0" in project.build(status=2)["error"]


@pytest.mark.slow
def test_an_excluded_file_is_in_no_wheel_and_stops_no_build(split):
    split.append(
        "tiny/CMakeLists.txt", 'install(CODE [[file(WRITE ${CMAKE_INSTALL_PREFIX}/share/where "'
    )
    split.append("tiny/CMakeLists.txt", '${CMAKE_CURRENT_BINARY_DIR}/x")]])')
    split.set({"formats": ["conda", "tar.bz2", "wheel"], "exclude": ["share/where", "**/old"]})
    split.run("lock", NAME)
    *packages, wheel = split.build()["artifacts"]
    with zipfile.ZipFile(split.root / wheel) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    assert (
        len(packages) == 8
        and {"tool", "manual.txt"} <= names
        and not {"where", "notes.txt"} & names
    )
    split.set({"exclude": None})
    assert "share/where" in split.build(status=1)["error"]


@pytest.mark.slow
def test_an_output_that_does_not_load_alone_is_stopped(split):
    split.append("tiny/CMakeLists.txt", "install(CODE [[file(CREATE_LINK ../include/tiny.h/x ")
    split.append("tiny/CMakeLists.txt", "${CMAKE_INSTALL_PREFIX}/bin/h SYMBOLIC)]])")
    assert "bin/h: a link to nothing" in split.build(status=1)["error"]
    assert not split.channel.exists()


@pytest.mark.slow
def test_all_of_a_build_reach_a_channel_or_none(split, tmp_path):
    split.set({"outputs": {"runtime": OUTPUTS["runtime"]}})
    main, runtime = (split.root / one for one in split.build()["artifacts"])
    for package in (main, runtime):
        assert "identical, byte for byte" in split.run("rebuild", package).stdout
        assert "passed" in split.run("test", package).stdout
    assert (
        "Put that package beside it"
        in split.run("test", shutil.copy(main, tmp_path), status=2).stderr
    )

    split.run("publish", (www := tmp_path / "www").as_uri())
    assert listed(www) == {main.name, runtime.name}
    split.run("publish", www.as_uri(), "--withdraw", f"linux-64/{RUNTIME}-*")
    assert listed(www) == set()

    main.unlink()  # as after a kill between the two files
    split.run("prune", "--keep", "1")
    assert listed(split.root / "dist") == set()
    assert split.build()["ran"] == ["channel"] and len(listed(split.root / "dist")) == 2
    split.set({"summary": "A later build"})
    split.build()
    main.unlink()
    split.run("prune", "--keep", "1")
    assert not runtime.exists()


@pytest.mark.slow
def test_the_report_sees_no_loss_when_a_library_moves_to_an_output(project):
    project.add_small(CMAKE, FILES).build()
    project.set({"outputs": OUTPUTS})
    (night,) = json.loads(project.run("nightly", "--no-outdated", "--json").stdout)["recipes"]
    (diff,) = (one["diff"] for one in night["diffs"])
    assert (diff["files"], diff["counts"]["kernels_compared"]) == ([], 1)


@pytest.mark.slow
def test_a_dependent_needs_only_the_runtime_package(tmp_path, shared_compiler_cache, locked):
    stack = StackProject(tmp_path / "project", shared_compiler_cache)
    stack.add_layers({"13.0": locked("13.0")})
    for name in ("base", "mid"):
        stack.set({"outputs.runtime.files": ["lib/*.so"]}, name)
    stack.set({"requires": ["mid-{{ toolkit }} <1.5"]}, "top")
    stack.set({"cmake.defines.DEPS": "{{ deps_prefix }}"}, "top")
    stack.append("top/CMakeLists.txt", "install(FILES ${DEPS}/lib/libitm.so.1.0.0 TYPE DATA)\n")
    top = stack.outcomes("build", "top-cuda130")["top-cuda130"]
    ((path, files, info),) = packages_of(stack, top).values()
    assert "mid-cuda130-runtime <1.5" in info["index"]["depends"]
    assert "share/libitm.so.1.0.0" in files
    assert {name for name in names_in(info) if "cuda130" in name} == {"mid-cuda130-runtime"}
    runtimes = [*stack.channel.glob("*-runtime-*")]
    installer.install([path, *runtimes], tmp_path / "env")
    assert ctypes.CDLL(tmp_path / "env/lib/libtop.so").top() == 721
    assert "identical, byte for byte" in stack.run("rebuild", path).stdout

    stack.set({"summary": "Another build with the same content"}, "base")
    statuses = {n: one["status"] for n, one in stack.outcomes("build", "top-cuda130").items()}
    assert [*statuses.values()] == ["built", "up-to-date", "up-to-date"]
    stack.append("mid/mid.h", "int more();")  # so its runtime package has the same content
    assert stack.outcomes("build", "top-cuda130")["top-cuda130"]["status"] == "built"
    for path in stack.channel.glob("top-*.conda"):
        assert "passed" in stack.run("test", path).stdout

    stack.run("nightly", "--no-outdated", "--report", "jobs/cuda130")
    shutil.move(stack.root / "dist", stack.root / "jobs/cuda130")
    merged = stack.outcomes("nightly", "--no-outdated", "--merge", "jobs")
    assert [len(one["artifacts"]) for one in merged.values()] == [2, 2, 1]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[outputs.a]\nname = 'x'", "outputs.a.files: missing"),
        ("[outputs.a]\nfile = ['x']", "outputs.a.file: unknown key\n  Did you mean files?"),
        ("[outputs.a]\nfiles = ['/lib']", "outputs.a.files: '/lib' is not inside the package"),
        ("[outputs.a]\nfiles = [true]", "outputs.a.files: must be a list of globs"),
        ("[outputs.a]\nfiles = 'x'\nname = 'tiny-cuda130'", "the name of another package"),
        ("[outputs.a]\nfiles = 'x'\nrun_requires = ['tiny-cuda130']", "depends on this output"),
        ("[outputs.a]\nfiles = 'x'\nname = 'x'\nrun_requires = ['x']", "names this output itself"),
        ("[outputs.a]\nfiles = 'x'\nname = 'A B'", "conda does not allow 'A B'"),
        ("[outputs.'a.b']\nfiles = 'x'", "is not a name for an output"),
        ("[outputs]\nfiles = ['x']", "outputs.files: must be a table"),
        ("[[outputs]]\nfiles = ['x']", "outputs: must be a table"),
        ("[outputs.a]\nfiles = 'x'\nname = 'x'\n[variants.v]\nsummary = ''", "would both write x"),
    ],
)
def test_a_mistake_in_the_split_is_named_before_any_build(project, text, told):
    project.append("recipes/tiny/recipe.toml", text)
    assert told in project.run("plan", NAME, status=2).stderr
