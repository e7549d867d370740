import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depbuild.base.errors import InputError, InputErrors
from depbuild.base.settings import host_platform
from depbuild.recipe.load import load_recipe
from depbuild.recipe.model import CMake, Recipe, Source, Verify, VerifyException
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.spelling import NAMES
from depbuild.recipe.template import fill

HASH = "ab" * 32
SHARED = f"""\
version = "2.10.0"
license = "MIT"
summary = "Algèbre linéaire"

[source]
url = "https://example.org/x-{{{{ version }}}}.tar.gz"
sha256 = "{HASH}"

[cmake.defines]
A = true
B = "b"
"""
CLEAN = Recipe(
    version="2.10.0",
    license="MIT",
    summary="Algèbre linéaire",
    cuda="13.0",
    source=Source(url="https://example.org/x-2.10.0.tar.gz", sha256=HASH),
    cmake=CMake(defines={"A": True, "B": "b"}),
)
NO_SOURCE = 'version = "1"\nlicense = "MIT"\n'
OWN_FILE, SHARED_FILE = "recipes/x/cuda130.toml", "recipes/x/recipe.toml"


def saved(root, own="", shared=SHARED, library="x", variant="cuda130"):
    """A recipe on disk. `cuda` is added unless the text sets it."""
    files = RecipeFiles(root, library, variant)
    files.folder.mkdir(parents=True, exist_ok=True)
    files.own.write_text(own if "cuda =" in own else f'cuda = "13.0"\n{own}', "utf-8")
    if shared is not None:
        files.shared.write_bytes(shared.encode() if isinstance(shared, str) else shared)
    return files


def mistakes(files, **options):
    with pytest.raises(InputErrors) as caught:
        load_recipe(files, **options)
    assert all(error.fix and "\n" not in error.cause for error in caught.value.errors)
    return [str(error) for error in caught.value.errors]


def test_tables_merge_and_other_values_replace(tmp_path):
    own = 'requires = ["c"]\n[cmake.defines]\nB = 2\nC = false'
    loaded = load_recipe(saved(tmp_path, own, f'requires = ["a", "b"]\n{SHARED}'))
    assert loaded.recipe.requires == ("c",)
    assert loaded.recipe.cmake.defines == {"A": True, "B": 2, "C": False}
    assert loaded.file_of("cmake.defines.B") == loaded.file_of("requires") == OWN_FILE
    assert loaded.file_of("cmake.defines.A") == loaded.file_of("archs") == SHARED_FILE


def test_the_shared_file_is_optional(tmp_path):
    loaded = load_recipe(saved(tmp_path, SHARED, shared=None))
    assert loaded.recipe == CLEAN
    assert loaded.file_of("archs") == OWN_FILE


@pytest.mark.parametrize(
    "text",
    [
        SHARED,
        SHARED.replace("\n", "\r\n"),
        "\ufeff" + SHARED,
        SHARED.rstrip(),
        SHARED.replace(HASH, HASH.upper()),
        "format = 1\n" + SHARED,
    ],
    ids=["clean", "crlf", "bom", "no-last-newline", "upper-case-hash", "format"],
)
def test_files_as_editors_save_them(tmp_path, text):
    assert load_recipe(saved(tmp_path, shared=text)).recipe == CLEAN


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("cuda = 13.0", "13.0"),
        ("cuda = 13", "13.0"),
        ('cuda = "13.0.88"', "13.0.88"),
        ("version = 2.5", "2.5"),
        ("version = 20260101", "20260101"),
        ('archs = [8.0, 90, "9.0a"]', "8.0;90;9.0a"),
        ("archs = 8.0", "8.0"),
        (
            "archs = {linux-64 = [8.0, 9.0], linux-aarch64 = 9.0}",
            {"linux-64": "8.0;9.0", "linux-aarch64": "9.0"},
        ),
        ("share_ptx = [7.5, 10.0]", ("7.5", "10.0")),
        ("share_ptx = 8.0", ("8.0",)),
        ("share_ptx = true", True),
        ('requires = "nccl >=2.20, <3"', ("nccl >=2.20, <3",)),
        (
            'requires = ["a=1.2=h1_0", "b * *mkl", "c 1.*|2.*", "_d~=1.1", "e==1!2"]',
            ("a=1.2=h1_0", "b * *mkl", "c 1.*|2.*", "_d~=1.1", "e==1!2"),
        ),
        ('formats = ".tar.bz2"', ("tar.bz2",)),
        ('formats = ["conda", "conda"]', ("conda",)),
        ("memory_per_job = 4", 4.0),
        ("memory_per_job = 0.5", 0.5),
        ('prepare = [["make", "-j", 2]]', (("make", "-j", "2"),)),
        (
            'cmake = {targets = "x", defines = {A = 3.10, B = ["p", 1], C = 17}}',
            CMake(targets=("x",), defines={"A": "3.10", "B": "p;1", "C": 17}),
        ),
        (
            'verify = {exceptions = {files = "h.cu", archs = 9.0}}',
            Verify(exceptions=(VerifyException(files=("h.cu",), archs="9.0"),)),
        ),
    ],
)
def test_values_as_people_type_them(tmp_path, line, value):
    assert getattr(load_recipe(saved(tmp_path, line)).recipe, line.split()[0]) == value


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ('arch = "8.0"', "arch", "Did you mean archs?"),
        ('source.mirror = "x"', "source.mirror", "Did you mean mirrors?"),
        ("zzz = 1", "zzz", "The keys here are"),
        ("[cmake]\nnightly = false", "cmake.nightly", "above the first [table]"),
        ('[cmake.defines]\narchs = "8.0"', "cmake.defines.archs", "above the first [table]"),
        ('[cmake.defines]\ntargets = ["a"]', "cmake.defines.targets", "below [cmake]"),
        ('rev = "main"', "rev", "below [source]"),
        ("format = 2\nfuture = 1", "format", "Upgrade depbuild"),
        ('format = "conda"', "format", "Did you mean formats?"),
        ("version = 2.10", "version", 'Write version = "2.10"'),
        ('version = "1.0-rc1"', "version", "no dash"),
        ('version = "../1"', "version", "conda does not allow"),
        ("version = true", "version", "must be text"),
        ('license = " "', "license", "empty"),
        ('license_file = "a/../../L"', "license_file", "inside the source"),
        ('license_file = "/L"', "license_file", "inside the source"),
        ('cuda = "12.8"', "cuda", "cuda128.toml"),
        ('cuda = "latest"', "cuda", "latest"),
        ('cuda = ["12.8", "13.0"]', "cuda", "one CUDA version"),
        ('archs = "7.0"', "archs", "12.9"),
        ('archs = "banana"', "archs", "banana"),
        ("archs = []", "archs", ""),
        ("archs = true", "archs", "GPU targets"),
        ("archs = {}", "archs", host_platform()),
        (f"archs.{host_platform()} = 7.0", f"archs.{host_platform()}", "12.9"),
        ('share_ptx = ["banana"]', "share_ptx", "banana"),
        ('nightly = "no"', "nightly", "true or false"),
        ("build_number = -1", "build_number", "from 0"),
        ("build_number = 1.5", "build_number", "whole number"),
        ("build_number = true", "build_number", "whole number"),
        ("skip_unsupported = 1", "skip_unsupported", "true or false"),
        ('memory_per_job = "2"', "memory_per_job", "a number"),
        ("memory_per_job = 0", "memory_per_job", "above 0"),
        ("memory_per_job = nan", "memory_per_job", "above 0"),
        ('toolchain = "sytem"', "toolchain", "Did you mean system?"),
        ('formats = ["tar.bz"]', "formats", "Did you mean tar.bz2?"),
        ("formats = []", "formats", "empty"),
        ('requires = ["other::nccl"]', "requires", "channel"),
        ('requires = ["https://example.org/a.conda"]', "requires", "URL"),
        ('requires = "nccl zlib"', "requires", "one package in each string"),
        ('run_requires = ["nccl >="]', "run_requires", "specification"),
        ('run_requires = ["--help"]', "run_requires", "specification"),
        ('patches = ["gone.patch"]', "patches", "no file patches/x/gone.patch"),
        (f'patches = ["{"n" * 300}"]', "patches", "no file"),
        ('patches = ["../y/a.patch"]', "patches", "not inside"),
        ('test = "test"', "test", "recipes/x/test is not a folder"),
        ('test = ".."', "test", "beside the recipe"),
        ('prepare = "make generate"', "prepare", "list of words"),
        ('prepare = ["make", "generate"]', "prepare", "list of words"),
        ('prepare = [["make generate"]]', "prepare", "list of words"),
        ("prepare = [[]]", "prepare", "no program"),
        ('cmake.targets = ["--clean-first"]', "cmake.targets", "no leading dash"),
        ('cmake.targets = "a b"', "cmake.targets", "one name in each string"),
        ("cmake.defines.-DA = 1", "cmake.defines.-DA", "no -D"),
        ('cmake.defines."A=B" = 1', "cmake.defines.A=B", "variable's name"),
        ('cmake.defines.A = "a\\nb"', "cmake.defines.A", "one line"),
        ('cmake.defines.A = "a\\u0000"', "cmake.defines.A", "NUL"),
        ("cmake.defines.A.B = 1", "cmake.defines.A", "must be text, a number"),
        *(
            (f"cmake.defines.{name} = 1", f"cmake.defines.{name}", "set by depbuild")
            for name in [
                "CMAKE_CUDA_ARCHITECTURES",
                "CMAKE_INSTALL_PREFIX",
                "CMAKE_CXX_COMPILER",
                "CMAKE_CUDA_HOST_COMPILER",
                "CMAKE_CUDA_COMPILER_LAUNCHER",
            ]
        ),
        ('build.env.A = "a\\u0000"', "build.env.A", "NUL"),
        ("extra_sources = {folder = 'a', mirrors = true}", "extra_sources.mirrors", "list of URLs"),
        ('source = "https://example.org"', "source", "a table"),
        ('source.git = "https://example.org/x"', "source", "url and git"),
        ('source.rev = "main"', "source.rev", "for git"),
        ('source.sha256 = "abc"', "source.sha256", "64 hexadecimal"),
        ('source.url = "example.org/x.tgz"', "source.url", "https://"),
        ('source.url = "https:/example.org/x.tgz"', "source.url", "https://"),
        ('source.url = "https://example.org:port/x.tgz"', "source.url", "https://"),
        ('source.mirrors = ["ftp://example.org/x"]', "source.mirrors", "https://"),
        ('source.url = "https://example.org/{{ verison }}"', "source.url", "verison"),
        ('[[verify.exceptions]]\nfiles = "a"', "verify.exceptions.archs", "missing"),
        ("[[verify.exceptions]]\nfiles = []\narchs = 90", "verify.exceptions.files", "empty"),
        ('[[verify.exceptions]]\nfiles = "a"\narchs = 7.0', "verify.exceptions.archs", "12.9"),
        ("archs = 8.0 9.0", "line 2", "not valid TOML"),
        ("\nversion = 2.10.0", "line 3", "in quotes"),
        ("nightly = False", "line 2", "lower case"),
        ("test = \u201ctest\u201d", "line 2", "curly"),
        ("test\u00a0= 1", "line 2", "no-break space"),
        ("test = 1\ntest = 2\n", "line 3", "once"),
        ('requires = ["a",\n', "line 2", "not valid TOML"),
        pytest.param("a." * 9000 + "a = 1", "line 2", "dots", id="long-key"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, key, words):
    [message] = mistakes(saved(tmp_path, text))
    assert message.startswith(f"{OWN_FILE}: {key}: ")
    assert words in message


@pytest.mark.parametrize(
    ("source", "key", "words"),
    [
        ("", "source", "missing"),
        ("[source]", "source", "one of url, pypi, git and path"),
        ('source.url = "https://example.org/x"', "source.sha256", "missing"),
        ('source.pypi = "x"', "source.sha256", "missing"),
        (f'source = {{pypi = "x==1", sha256 = "{HASH}"}}', "source.pypi", "name alone"),
        ('source = {git = "g", mirrors = "https://example.org"}', "source.mirrors", "for url"),
        (f'source = {{path = ".", sha256 = "{HASH}"}}', "source.sha256", "url or pypi"),
        ('source.git = "--option"', "source.git", "option"),
        ('source = {git = "g", rev = "-x"}', "source.rev", "option"),
        ('source.path = "gone"', "source.path", "not a folder"),
        ('source.path = ""', "source.path", "empty"),
        ('source.paht = "."', "source.paht", "Did you mean path?"),
        ('sorce.path = "."', "sorce", "Did you mean source?"),
    ],
)
def test_mistakes_in_a_source(tmp_path, source, key, words):
    [message] = mistakes(saved(tmp_path, shared=NO_SOURCE + source))
    assert message.startswith(f"{SHARED_FILE}: {key}: ")
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SHARED.encode("cp1252"), "line 3: not UTF-8"),
        (SHARED.encode("utf-16"), "line 1: not UTF-8"),
        (b"#" * 100_001, "100,000 bytes"),
        (b"a = " + b"[" * 40_000, "nested too deeply"),
        (b"a = " + b"9" * 40_000, "too long"),
    ],
    ids=["cp1252", "utf-16", "large", "deep", "long-number"],
)
def test_a_file_that_cannot_be_read(tmp_path, content, words):
    [message] = mistakes(saved(tmp_path, shared=content))
    assert message.startswith(f"{SHARED_FILE}: ")
    assert words in message


def test_all_mistakes_come_at_once_each_with_its_own_file(tmp_path):
    shared = 'version = 2.10\npatches = ["a.patch"]\nnightly = 1\nsource.pypi = "x"'
    own = 'archs = "7.0"\ntset = "t"\nrequires = [true, "a::b"]\nshare_ptx = "x"'
    found = [tuple(message.split(": ")[:2]) for message in mistakes(saved(tmp_path, own, shared))]
    assert sorted(found) == sorted(
        [
            (SHARED_FILE, key)
            for key in ["version", "license", "patches", "nightly", "source.sha256"]
        ]
        + [(OWN_FILE, key) for key in ["archs", "tset", "requires", "requires", "share_ptx"]]
    )


def test_a_missing_cuda_is_blamed_on_the_per_version_file(tmp_path):
    [message] = mistakes(saved(tmp_path, "# cuda = "))
    assert message.startswith(f"{OWN_FILE}: cuda: missing")


def test_names(tmp_path):
    assert load_recipe(saved(tmp_path, variant="cuda130-debug")).recipe == CLEAN
    assert "cuda130.toml" in mistakes(saved(tmp_path, variant="cuda1300"))[0]
    assert "conda does not allow" in mistakes(saved(tmp_path, library="My Lib"))[0]
    assert "conda does not allow" in mistakes(saved(tmp_path, variant="cuda130-Debug"))[0]


def test_patches_and_the_test_project_are_looked_for(tmp_path):
    files = saved(tmp_path, 'patches = ["fix.patch", "./fix.patch", "fix.pach"]\ntest = "test"')
    files.patches.mkdir(parents=True)
    (files.patches / "fix.patch").touch()
    (files.folder / "test").mkdir()
    twice, misspelt, test = mistakes(files)
    assert "listed twice" in twice
    assert "Did you mean fix.patch?" in misspelt
    assert "has no CMakeLists.txt" in test


def test_overrides_excuse_only_what_they_replace(tmp_path):
    files = saved(tmp_path, 'archs = "7.0"\nsource.path = "gone"', NO_SOURCE)
    assert ": source.path: " in mistakes(files, archs="8.0")[0]
    assert ": archs: " in mistakes(files, source=Path("elsewhere"))[0]
    recipe = load_recipe(files, archs="8.0", source=Path("elsewhere")).recipe
    assert (recipe.archs, recipe.source.path) == ("7.0", "gone")


def test_without_check_files_only_the_toml_is_read(tmp_path):
    files = saved(tmp_path, 'patches = "a"\ntest = "t"\nsource.path = "gone"', NO_SOURCE)
    assert len(mistakes(files)) == 3
    assert load_recipe(files, check_files=False).recipe.patches == ("a",)


def test_skip_unsupported_reaches_the_resolver(tmp_path):
    assert load_recipe(saved(tmp_path, 'archs = "7.0;8.0"\nskip_unsupported = true')).recipe


@pytest.mark.parametrize(
    "line",
    [
        'source = "URL"',
        'source.url = "URL x"',
        'source.url = "URL{{ nope }}"',
        "source.url = URL",
        'source.pypi = "URL"',
        'source.sha256 = "URL"',
        'requires = "URL"',
        'patches = "URL"',
        'prepare = "curl URL"',
        'archs = "URL"',
        '"URL" = 1',
        'cmake.defines."URL" = 1',
    ],
)
def test_no_message_shows_a_password(tmp_path, line):
    url = "https://me:hunter2@example.org/x?token=hunter2"
    assert "hunter2" not in "".join(mistakes(saved(tmp_path, line.replace("URL", url))))


def test_the_version_is_filled_in(tmp_path):
    source = load_recipe(saved(tmp_path, 'source.mirrors = "file:///{{version}}"')).recipe.source
    assert source.mirrors == ("file:///2.10.0",)
    files = saved(tmp_path, 'source = {git = "g", rev = "v{{ version }}"}', NO_SOURCE)
    assert load_recipe(files).recipe.source.rev == "v1"
    assert fill("{{ version | replace('.', '_') }}/{{ version[:3] }}", "1.2.3") == "1_2_3/1.2"


@pytest.mark.parametrize(
    "template",
    [
        "{{ cuda }}",
        "{{ version",
        "{{ version.__class__ }}",
        "{{ 1 / 0 }}",
        "{{ 9 ** 9 ** 9 }}",
        "{% include 'x' %}",
        "{{ '{{' }}",
    ],
)
def test_bad_templates(template):
    with pytest.raises(InputError):
        fill(template, "1")


def test_heavy_libraries_are_imported_only_when_needed():
    script = """
import sys, depbuild.recipe.model, depbuild.recipe.lock, depbuild.plan.values
assert "pydantic" not in sys.modules
import depbuild.recipe.load
from depbuild.recipe.template import fill
assert fill("plain", "1") == "plain" and "jinja2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


SCALARS = ["true", "1", "8.0", "inf", '""', '"x"', '"\\u0000"', "2026-01-01", "10:00:00", "{}"]
VALUES = st.recursive(
    st.sampled_from([*SCALARS, "2026-01-01T10:00:00Z", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{{} = {}}}".format, st.sampled_from(["files", "archs", "str", "A"]), inner)
    ),
    max_leaves=4,
)
DOTTED = [f"{table}.{name}".lstrip(".") for table, names in NAMES.items() for name in names]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(DOTTED), VALUES, max_size=4))
def test_any_value_under_any_key_loads_or_is_explained(tmp_path_factory, keys):
    text = "".join(f"{key} = {value}\n" for key, value in keys.items())
    try:
        loaded = load_recipe(saved(tmp_path_factory.getbasetemp() / "any-value", text))
    except InputErrors as caught:
        assert all(error.cause.startswith("recipes/x/") and error.fix for error in caught.errors)
    else:
        assert loaded.recipe.cuda == "13.0"
