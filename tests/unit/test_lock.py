import shutil
from dataclasses import replace

import pytest
from support.projects import REPOSITORY

from depbuild.base.errors import InputError
from depbuild.plan.memo import plan_for
from depbuild.plan.model import Request
from depbuild.recipe.lock import dump_lock, fitting_section, read_lock
from depbuild.recipe.project import Project, RecipeFiles

SHIPPED = Project(REPOSITORY).recipes()
DEMO = RecipeFiles(REPOSITORY, "demo", "cuda130")


@pytest.fixture
def files(tmp_path):
    copy = RecipeFiles(tmp_path, "demo", "cuda130")
    copy.folder.mkdir(parents=True)
    shutil.copy(DEMO.lock, copy.lock)
    return copy


@pytest.mark.parametrize("shipped", SHIPPED, ids=lambda files: files.name)
def test_each_shipped_recipe_has_a_lock_that_fits(shipped):
    plan = plan_for(Request(shipped))
    lock = read_lock(shipped)
    assert dump_lock(lock) == shipped.lock.read_text()
    versions = {package.name: package.version for package in lock["linux-64"].packages}
    if plan.recipe.toolchain != "system":
        assert versions["cuda-nvcc"].startswith(f"{plan.toolkit.version}.")
        assert versions["sysroot_linux-64"] in ("2.17", "2.28")
    else:
        assert "cuda-nvcc" not in versions


def test_a_lock_reads_the_same_as_an_editor_saves_it(files):
    files.lock.write_bytes(b"\xef\xbb\xbf" + DEMO.lock.read_bytes().replace(b"\n", b"\r\n").strip())
    assert read_lock(files) == read_lock(DEMO)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("format = 1", "", "format: must be 1"),
        ("format = 1", "format = 2", "newer depbuild"),
        ("format = 1", "<<<<<<< HEAD\nformat = 1", "line 2"),
        ('cuda = "13.0"', "", "linux-64.cuda: missing"),
        ("requires = []", 'requires = "nccl"', "linux-64.requires"),
        ('name = "cmake"', 'name = "../cmake"', "name: missing or malformed"),
        ('sha256 = "', 'sha256 = "x', "entry 1: sha256"),
        ('subdir = "noarch"', "subdir = 3", "subdir: missing or malformed"),
        ("packages = [", "packages = []\nothers = [", "packages: is empty"),
        ("packages = [", "packages = [3,", "entry 1: name"),
        ("requires = []", 'requires = []\ntest_requires = ["a"]', "test_packages: missing"),
        ('subdir = "noarch"', 'subdir = "noarch", channel = "ours"', "channels: must list"),
        ("# Written", "#" * 2**22, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(files, old, new, told):
    files.lock.write_text(DEMO.lock.read_text().replace(old, new, 1))
    with pytest.raises(InputError) as caught:
        read_lock(files)
    assert caught.value.cause.startswith("recipes/demo/cuda130.lock: ")
    assert told in caught.value.cause
    assert caught.value.fix


def test_a_lock_for_other_needs_does_not_fit(files):
    needs = read_lock(files)["linux-64"].needs
    assert fitting_section(files, "linux-aarch64", needs) is None
    with pytest.raises(InputError, match=r'requires was \[\] and is now \["nccl"\]'):
        fitting_section(files, "linux-64", replace(needs, requires=("nccl",)))
