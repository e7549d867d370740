import re
import runpy
from pathlib import Path

from depbuild.recipe.document import MAX_BYTES, MAX_DOTS_IN_A_LINE
from depbuild.recipe.load import load_recipe
from depbuild.recipe.project import RecipeFiles

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "recipes.md").read_text("utf-8")


def test_the_table_of_keys_is_current():
    generated = runpy.run_path(str(DOCS / "recipe_keys.py"))["page"]()
    committed = (DOCS / "recipe-keys.md").read_text("utf-8")
    assert committed == generated, "Run `python docs/recipe_keys.py`, and commit the page."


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
