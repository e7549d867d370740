import tomllib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depbuild.base.errors import InputError
from depbuild.recipe.load import load_recipe
from depbuild.recipe.model import CMake, Recipe, Source, Verify, VerifyException
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.write import dump_recipe, edited

SMALLEST = Recipe(version="2.10", license="MIT", cuda="13.0", source=Source(path="src"))


def tuples(items, **sizes):
    return st.lists(items, max_size=3, **sizes).map(tuple)


TEXT = st.text() | st.text("\x1b\x7f\\e\"'\t\n\r#é")
LINE = TEXT.map(lambda text: text.translate({0: None, 10: None, 13: None}))
NAME = st.text("abc_", min_size=1, max_size=40)
URL = NAME.map("https://example.org/{}".format)
HASH = st.just("0" * 64)
ARCHS = st.sampled_from(["portable", "8.0", "80;9.0a"])
RECIPES = st.builds(
    Recipe,
    version=st.sampled_from(["2.10", "1", "1.0rc1"]),
    license=st.just("MIT"),
    cuda=st.sampled_from(["13.0", "13.0.88"]),
    source=st.builds(Source, url=URL, mirrors=tuples(URL), sha256=HASH)
    | st.builds(Source, pypi=st.just("x"), sha256=HASH)
    | st.builds(Source, git=URL, rev=st.none() | NAME)
    | st.builds(Source, path=NAME),
    license_file=st.none() | NAME,
    summary=st.none() | TEXT,
    archs=ARCHS | st.fixed_dictionaries({"linux-aarch64": ARCHS, "linux-64": ARCHS}),
    skip_unsupported=st.booleans(),
    share_ptx=st.sampled_from([False, True, (), ("7.5", "10.0")]),
    build_number=st.integers(0, 9),
    requires=tuples(NAME),
    run_requires=tuples(NAME),
    rewrites=tuples(NAME),
    patches=tuples(NAME, unique=True),
    prepare=tuples(st.tuples(NAME, LINE)),
    cmake=st.builds(
        CMake,
        targets=tuples(NAME),
        defines=st.dictionaries(
            st.text("AB.+1", max_size=4).map("D{}".format), st.booleans() | st.integers() | LINE
        ),
    ),
    verify=st.builds(
        Verify,
        exceptions=tuples(st.builds(VerifyException, files=tuples(NAME, min_size=1), archs=ARCHS)),
    ),
    formats=st.sampled_from([("conda",), ("tar.bz2", "conda")]),
    nightly=st.booleans(),
    toolchain=st.sampled_from(["conda", "system"]),
    memory_per_job=st.floats(1e-7, 1e20),
    test=st.none() | NAME,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(RECIPES)
def test_a_dump_loads_back_equal(tmp_path_factory, recipe):
    files = RecipeFiles(tmp_path_factory.getbasetemp() / "dump", "x", "cuda130")
    files.folder.mkdir(parents=True, exist_ok=True)
    files.own.write_bytes(dump_recipe(recipe).encode())
    loaded = load_recipe(files, check_files=False).recipe
    assert loaded == recipe
    assert dump_recipe(loaded) == dump_recipe(recipe)  # == alone takes 1 for true


def test_a_dump_is_sorted_and_leaves_defaults_out():
    recipe = replace(SMALLEST, memory_per_job=4, cmake=CMake(defines={"B": 1, "A": True}))
    assert dump_recipe(recipe) == (
        'version = "2.10"\nlicense = "MIT"\ncuda = "13.0"\nmemory_per_job = 4.0\n\n'
        '[source]\npath = "src"\n\n[cmake.defines]\nA = true\nB = 1\n'
    )


def test_a_dump_holds_no_credentials():
    url = "https://me:hunter2@example.org/x?token=hunter2"
    text = dump_recipe(replace(SMALLEST, source=Source(url=url, mirrors=(url,), git=url)))
    assert "hunter2" not in text
    assert text.count("https://example.org/x") == 3


TYPED = """\
# Our library, à la carte
version = "1.0"   # see the changelog
patches = [
    "a.patch",  # needed on Arm
]

[source]  # upstream's
sha256  =  "old"
"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_changes_nothing_else(tmp_path, start, newline):
    def saved(text):
        return (start + text.replace("\n", newline)).encode()

    path = tmp_path / "recipe.toml"
    path.write_bytes(saved(TYPED))
    changes = {"version": "1.1", "source.sha256": "new", "patches": ["a.patch", "b.patch"]}
    expected = TYPED.replace('"1.0"', '"1.1"').replace('"old"', '"new"')
    assert edited(path, changes) == saved(expected.replace("Arm\n", 'Arm\n    "b.patch",\n'))
    assert edited(path, {}) == path.read_bytes() == saved(TYPED)


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "cuda = 13.0",
        '[source]\nurl = "u"',
        'source.url = "u"',
        'source = { url = "u" }\n',
        "[cmake.defines]\nB = 1\n[source]\n[cmake]\ntargets = []\n",
    ],
)
def test_new_keys_land_in_their_own_table(tmp_path, text):
    path = tmp_path / "recipe.toml"
    if text is not None:
        path.write_text(text)
    expected = tomllib.loads(text or "") | {"patches": ["a"]}
    expected.setdefault("source", {})["sha256"] = "s"
    expected.setdefault("cmake", {}).setdefault("defines", {})["A.B"] = True
    changes = {"source.sha256": "s", "cmake.defines.A.B": True, "patches": ("a",)}
    assert tomllib.loads(edited(path, changes).decode()) == expected


def test_none_removes_a_key(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text('a = 1\n[source]\nrev = "x"\ngit = "g"\n')
    assert edited(path, {"source.rev": None, "cmake.targets": None}) == (
        b'a = 1\n[source]\ngit = "g"\n'
    )


@pytest.mark.parametrize("text", ["version = ", 'source = "x"'])
def test_a_file_that_cannot_be_edited_is_named(tmp_path, text):
    path = tmp_path / "recipe.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=r"recipe\.toml"):
        edited(path, {"source.sha256": "s"})


@pytest.mark.parametrize("items", ["ac", "abc", "aXc", "abcd", "Xabc", "aXYc", "c"])
def test_the_items_that_stay_in_a_list_keep_their_comments(tmp_path, items):
    lines = "".join(f'  "{item}",  # why {item}\n' for item in "abc")
    (path := tmp_path / "recipe.toml").write_text(f"patches = [\n{lines}]\n")
    text = edited(path, {"patches": list(items)}).decode()
    assert tomllib.loads(text) == {"patches": list(items)}
    assert all(f'"{item}",  # why {item}\n' in text for item in items if item in "abc")
