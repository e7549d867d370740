"""The times by which a build orders its files, and a cluster splits them."""

from depbuild.compiler.times import Times
from depbuild.recipe.lock import Needs, Section
from depbuild.recipe.project import RecipeFiles
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.model import Toolchain


def test_the_source_by_which_cmake_detects_nvcc_is_no_part_of_a_builds_total(tmp_path):
    toolchain = Toolchain(Section(Needs("13.0", "conda", ()), ()), "linux-64", "")
    sandbox = Sandbox(tmp_path / "compile", toolchain, 0)
    for name in ("src/k.cu", "build/made.cu", "build/CMakeFiles/4.4.0/CompilerIdCUDA/id.cu"):
        (sandbox.root / name).parent.mkdir(parents=True)
        (sandbox.root / name).write_text("")
    times = Times(RecipeFiles(tmp_path, "never-built", "cuda130"), sandbox)
    assert times.total == 2 * times.expected(str(sandbox.src / "k.cu"))


def test_a_variants_times_count_before_its_librarys(tmp_path):
    toolchain = Toolchain(Section(Needs("13.0", "conda", ()), ()), "linux-64", "")
    sandbox = Sandbox(tmp_path / "compile", toolchain, 0)
    (folder := tmp_path / "recipes/varied").mkdir(parents=True)
    (folder / "times.json").write_text('{"a.cu": 1, "b.cu": 2}')
    (folder / "times-old.json").write_text('{"b.cu": 30}')

    def times_of(variant):
        return Times(RecipeFiles(tmp_path, "varied", "cuda130", variant), sandbox)

    def expected(variant):
        return [times_of(variant).expected(str(sandbox.src / name)) for name in ("a.cu", "b.cu")]

    assert (expected(""), expected("old")) == ([1, 2], [1, 30])
    times_of("old").record({str(sandbox.src / "a.cu"): 50.0})
    assert (expected(""), expected("old")) == ([1, 2], [50, 30])
