"""The times by which a build orders its files, and a cluster splits them."""

from depbuild.builders.times import Times
from depbuild.recipe.project import RecipeFiles
from depbuild.toolchain.site import Site


def test_the_source_by_which_cmake_detects_nvcc_is_no_part_of_a_builds_total(tmp_path):
    site = Site(tmp_path / "compile", None, 0)
    for name in ("src/k.cu", "build/made.cu", "build/CMakeFiles/4.4.0/CompilerIdCUDA/id.cu"):
        (site.root / name).parent.mkdir(parents=True)
        (site.root / name).write_text("")
    times = Times(RecipeFiles(tmp_path, "never-built", "cuda130"), site)
    assert times.total == 2 * times.expected(str(site.src / "k.cu"))
