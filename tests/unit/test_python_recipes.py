"""The matrix, and locking Python packages from made-up wheels in a folder."""

import subprocess
import sys
import zipfile

import pytest
from support.wheel_index import add_wheel, listed

from depbuild.base.errors import BuildError, InputError
from depbuild.base.files import names_below, write_whole
from depbuild.builders.failure import run_or_explain
from depbuild.builders.imports import modules_in
from depbuild.package.wheel_layout import lay_out_modules
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Needs, Package, Section, dump_lock, read_lock
from depbuild.recipe.project import Project, RecipeFiles
from depbuild.recipe.write import dump_recipe
from depbuild.sources.network import TransferOptions
from depbuild.sources.pip_settings import PipSettings
from depbuild.toolchain.pyproject import PyProject, read_project
from depbuild.toolchain.python_locking import solve_wheels

HEAD = 'version = "1"\nlicense = "MIT"\nformats = ["wheel"]\nsource.path = "."\n'
MATRIX = '[matrix]\npython = [3.10, "3.12"]\ntorch = ["2.13.0", "2.14.1"]\n'


def recipes(root, text):
    (root / "recipes/op").mkdir(parents=True, exist_ok=True)
    (root / "recipes/op/recipe.toml").write_text(HEAD + text)
    (root / "recipes/op/cuda130.toml").write_text('cuda = "13.0"')
    return Project(root).recipes()


def test_each_combination_is_a_variant_of_each_variant(tmp_path):
    text = MATRIX + 'exclude = [{ python = "3.12", torch = "2.13.0" }]\n'
    text += '[variants.lean]\npython.requires = ["torch=={{ matrix.torch }}", "numpy"]\n'
    found = recipes(tmp_path, text)
    ends = ["python310-torch2130", "python310-torch2141", "python312-torch2141"]
    assert [one.variant for one in found] == [*ends, *(f"lean-{end}" for end in ends)]
    first, last = (Needs.of(load_recipe(one).recipe) for one in (found[0], found[-1]))
    assert (first.requires, first.python_requires) == (("python 3.10.*",), ("torch==2.13.0",))
    assert (last.requires, last.python_requires) == (("python 3.12.*",), ("numpy", "torch==2.14.1"))

    recorded = RecipeFiles(tmp_path / "again", "op", found[-1].suffix)
    recorded.folder.mkdir(parents=True)
    recorded.own.write_text(dump_recipe(load_recipe(found[-1]).recipe))
    assert recorded.with_variants() == [recorded]
    assert load_recipe(recorded).recipe == load_recipe(found[-1]).recipe


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (MATRIX + 'numpy = ["2"]', "matrix.numpy: unknown key"),
        (MATRIX + '[python]\nversion = "{{ matrix.pyhton }}"', "has no attribute 'pyhton'"),
        ('[matrix]\npython = ["311"]', "matrix.python: '311' is not a Python version"),
        (MATRIX + 'exclude = [{ python = "3.11" }]', "'3.11' is not in matrix.python"),
        ('[matrix]\npython = "3.12"\nexclude = [{ python = 3.12 }]', "leaves no combination"),
        ('[matrix]\ntorch = ["2.14.0", "2.14.1"]', "would give packages of one name"),
        ('[python]\nrequires = ["torch 2.14"]', "'torch 2.14' is not a requirement"),
        (MATRIX + '[python]\nversion = "3.12"', "is 3.12, but the matrix has 3.10"),
        ('[matrix]\npython = ["", "3.12"]', "'' is not a Python version"),
        ('cpu = "x86-64-v3"', "a wheel cannot say that it needs x86-64-v3"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        load_recipe(recipes(tmp_path, text)[0])


@pytest.fixture
def locking(tmp_path, monkeypatch):
    offered = {
        "torch-2.9.0-cp311-cp311-manylinux_2_28_x86_64": "nvidia-cuda-runtime-cu12",
        "torch-2.14.1-cp311-cp311-manylinux_2_28_x86_64": "nvidia-cuda-runtime",
        "torch-2.14.1+cpu-cp311-cp311-manylinux_2_28_x86_64": "",
        "nvidia_cuda_runtime_cu12-12.8.90-py3-none-any": "",
        "nvidia_cuda_runtime-13.0.96-py3-none-any": "",
    }
    for stem, required in offered.items():
        name, version, tag = stem.split("-", 2)
        with zipfile.ZipFile(tmp_path / f"{stem}.whl", "w") as wheel:
            text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            text += f"Requires-Dist: {required}\n" * bool(required)
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", text)
            wheel.writestr(f"{name}-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
            wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")
    settings = PipSettings((), (tmp_path.as_uri(),), TransferOptions())  # pip is slow to ask
    monkeypatch.setattr("depbuild.toolchain.uv.pip_settings", lambda: settings)

    def lock(cuda, spec, python="3.11.9", for_conda=False):
        needs = Needs(cuda, "conda", (), python_requires=(spec,), for_wheel=True)
        section = Section(needs, (Package("python", python, "0", "0" * 64, "linux-64"),))
        wheels = solve_wheels(section, PyProject(), "linux-64", (), for_conda=for_conda)
        return Section(needs, section.packages, wheels=wheels)

    return lock


def test_the_lock_gets_the_newest_pytorch_that_fits_the_toolkit(locking, tmp_path):
    assert [one.version for one in locking("12.8", "torch").wheels] == ["12.8.90", "2.9.0"]
    section = locking("13.0", "torch")
    assert [one.version for one in section.wheels] == ["13.0.96", "2.14.1"]
    (files,) = recipes(tmp_path, "")
    files.lock.write_text(dump_lock({"linux-64": section}))
    assert read_lock(files) == {"linux-64": section}


def test_a_pytorch_that_does_not_fit_is_refused(locking):
    with pytest.raises(InputError, match=r"PyTorch 2.9.0 is for CUDA 12, but .* for CUDA 13"):
        locking("13.0", "torch==2.9.0")
    with pytest.raises(InputError, match=r"PyTorch 2.14.1\+cpu is for the CPU"):
        locking("13.0", "torch==2.14.1+cpu")
    with pytest.raises(BuildError, match=r"(?s)packages for Python 3.13.*cp313"):
        locking("13.0", "torch==2.9.0", python="3.13.1")
    with pytest.raises(InputError, match="a conda package cannot be built with PyPI's"):
        locking("13.0", "torch", for_conda=True)


def test_a_projects_requirements_are_read_without_running_it(tmp_path):
    (tmp_path / "PKG-INFO").write_text('Requires-Dist: six>1\nRequires-Dist: x; extra == "test"\n')
    assert read_project(tmp_path) == PyProject(
        ("setuptools", "wheel"), ("six>1",), "setuptools.build_meta:__legacy__"
    )
    (tmp_path / "setup.cfg").write_text("[options]\ninstall_requires = file: r.txt")
    (tmp_path / "r.txt").write_text("# for names\nidna>3  # the newest\n")
    assert read_project(tmp_path).run_requires == ("six>1", "idna>3")
    with pytest.raises(InputError, match=r"requires Python >=3.12, and the recipe has 3.11"):
        PyProject(pythons=">=3.12").check_python("3.11")
    patched = {"pyproject.toml": b'build-system.requires = ["x @ https://example.org/x.whl"]'}
    with pytest.raises(InputError, match="takes x from a URL"):
        read_project(tmp_path, patched)


def test_the_modules_to_import_are_the_topmost_that_have_code(tmp_path):
    files = ["a/__init__.py", "a/b.py", "c.cpython-311-x86_64-linux-gnu.so", "space/d/__init__.py"]
    files += ["space/e.abi3.so", "space/libplain.so", "a.libs/f.py", "g/data.txt"]
    files += ["_plain.so", "space/__main__.py"]
    names = [f"lib/python3.11/site-packages/{file}" for file in files]
    for name in names:
        write_whole(tmp_path / name, "" if "libplain" in name else "PyInit_x")
    assert modules_in([*names, "share/h.py"], tmp_path) == [
        "_plain",
        "a",
        "c",
        "space.d",
        "space.e",
    ]


def test_a_toolkits_file_may_shorten_a_list_and_settings_may_have_dots(tmp_path):
    text = MATRIX + 'exclude = [{ torch = "2.13.0", python = "3.12" }]\n'
    recipes(
        tmp_path,
        text + '[build]\nsystem = "python"\n[python.config_settings]\ncmake.verbose = true',
    )
    (tmp_path / "recipes/op/cuda130.toml").write_text('cuda = "13.0"\nmatrix.torch = "2.14.1"')
    _, last = Project(tmp_path).recipes()
    assert load_recipe(last).recipe.python.config_settings == {"cmake.verbose": ("true",)}


def test_a_wheel_that_is_added_again_is_listed_in_place_of_a_former_recipes(tmp_path):
    first = add_wheel(tmp_path / "dist", "one", recipe="tiny-cuda130-torch2140")
    add_wheel(tmp_path / "dist", "two", recipe="tiny-cuda130-torch2141")
    assert add_wheel(tmp_path / "dist", "one", recipe="tiny-cuda130-torch2140") == first
    assert listed(tmp_path / "dist") == {first}


def test_a_traceback_of_the_projects_is_cut_to_its_end(tmp_path):
    command, log = [sys.executable, "-c", "def f():\n import absent\nf()"], tmp_path / "log"
    with pytest.raises(BuildError) as failed:
        run_or_explain("it", command, log=log, cwd=tmp_path, env={}, kind="test")
    assert failed.value.fix.splitlines()[:2] == [
        'File "<string>", line 2, in f',
        "ModuleNotFoundError: No module named 'absent'",
    ]


def test_a_projects_own_library_stays_a_library_in_its_wheel(tmp_path):
    site = tmp_path / "stage/lib/python3.11/site-packages"
    write_whole(site / "op-1.dist-info/METADATA", "")
    link = ["gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libk.so.1", "-o", site / "libk.so"]
    subprocess.run(link, check=True)
    (site / "libk.so.1").symlink_to("libk.so")
    lay_out_modules(tmp_path / "stage", tmp_path / "wheel", "op-1.data")
    assert names_below(tmp_path / "wheel") == ["libk.so", "op-1.dist-info/METADATA"]
    assert (tmp_path / "wheel/libk.so").read_bytes() == (site / "libk.so").read_bytes()
