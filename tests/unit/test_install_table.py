"""Which files a recipe's [install] takes, and where they go."""

import os

import pytest

from depbuild.base.errors import InputError
from depbuild.builders.install_table import install_listed

FILES = ["build/out/libx.so.1", "build/x.h", "src/x.h", "src/api/a.h", "src/api/in/b.h", "src/b.h"]
FILES += ["build/out/libx.so.p/k.o", "build/CMakeFiles/libx.so.rsp"]


@pytest.fixture
def install(tmp_path):
    """Returns each installed file's content, which is the path that it came from, or its link."""
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "build/out/libx.so").symlink_to("libx.so.1")
    (tmp_path / "src/api/in/loop").symlink_to("..")

    def run(*globs):
        prefix = tmp_path / "prefix"
        install_listed({"to": globs}, [tmp_path / "build", tmp_path / "src"], prefix, "recipes/x")
        return {
            str(path.relative_to(prefix / "to")): (
                f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text()
            )
            for path in prefix.rglob("*")
            if not path.is_dir()
        }

    return run


@pytest.mark.parametrize(
    ("glob", "installed"),
    [
        ("x.h", {"x.h": "build/x.h"}),
        ("api/*.h", {"a.h": "src/api/a.h"}),
        ("api/**/*.h", {"a.h": "src/api/a.h", "in/b.h": "src/api/in/b.h"}),
        ("./api/**", {"a.h": "src/api/a.h", "in/b.h": "src/api/in/b.h"}),
        ("api/", {"api/a.h": "src/api/a.h", "api/in/b.h": "src/api/in/b.h"}),
        ("**/libx.so*", {"libx.so": "-> libx.so.1", "libx.so.1": "build/out/libx.so.1"}),
        ("out/libx.so", {"libx.so": "build/out/libx.so.1"}),
    ],
)
def test_what_a_glob_takes(install, glob, installed):
    assert install(glob) == installed


@pytest.mark.parametrize(
    ("glob", "said"),
    [("libx.so*", "out/libx.so, out/libx.so.1"), ("**/b.h", "would both be b.h")],
)
def test_a_glob_that_is_wrong_says_what_there_is(install, glob, said):
    with pytest.raises(InputError, match=r"^recipes/x: install\.to: ") as refused:
        install(glob)
    assert said in str(refused.value)
