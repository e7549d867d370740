import re
from pathlib import Path

from depbuild.recipe.document import MAX_BYTES, MAX_DOTS_IN_A_LINE
from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.spelling import KEYS

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")


def test_the_reference_lists_every_key_and_no_other():
    keys = {f"{table}.{name}".lstrip(".") for table, names in KEYS.items() for name in names}
    platforms = {f"archs.{name}" for name in KEYS["archs"]}
    tables = {"source", "build", "cmake", "meson", "verify"}
    listed = set(re.findall(r"^\| `([\w.]+)` \|", PAGE, re.MULTILINE)) - {"api"}  # a glob
    assert listed == (keys - platforms - tables) | {"format"}


def test_the_limits_are_the_real_ones():
    assert f"{MAX_BYTES:,} bytes" in PAGE
    assert f"{MAX_DOTS_IN_A_LINE} dots" in PAGE


def test_the_example_loads(tmp_path):
    files = RecipeFiles(tmp_path, "solver", "cuda130")
    files.folder.mkdir(parents=True)
    shared, own = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[:2]
    files.shared.write_text(shared)
    files.own.write_text(own)
    recipe = load_recipe(files, check_files=False).recipe
    assert recipe.source.url == "https://example.org/solver-1.4.0.tar.gz"
