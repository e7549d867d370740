"""Templates in a recipe's values, and the keys of builds other than plain CMake."""

import pytest

from depbuild.base.errors import InputError
from depbuild.plan.make import make_plan
from depbuild.plan.model import Request
from depbuild.plan.values import values_of
from depbuild.recipe.load import load_recipe
from depbuild.recipe.lock import Needs
from depbuild.recipe.project import RecipeFiles
from depbuild.recipe.write import dump_recipe

HEAD = 'version = "1.2"\nlicense = "MIT"\ncuda = "13.0"\narchs = "8.0;9.0+PTX"\nsource.path = "."\n'
SCRIPT = '[build]\nsystem = "script"\ncommands = [["make"]]\n'
EXTRA = '[[extra_sources]]\nfolder = "dep"\n'


@pytest.fixture
def planned(tmp_path):
    def plan(text):
        files = RecipeFiles(tmp_path, "x", "cuda130")
        files.folder.mkdir(parents=True, exist_ok=True)
        files.own.write_text(HEAD + text)
        return make_plan(Request(files))

    return plan


@pytest.mark.parametrize(
    ("typed", "rendered"),
    [
        ("{{ cmake_archs }}", "80-real;90"),
        ("{{torch_archs}} {{ toolkit }}", "8.0;9.0+PTX cuda130"),
        ("{{ cubins | join(',') }}+{{ ptx[0] }}", "80,90+90"),
        ("{{{ cubins | length }}}", "{2}"),
        ("{{ '{{' }}1, 2}, {3}}", "{{1, 2}, {3}}"),
        ("${#list} {% x %} }} {a{b}}", "${#list} {% x %} }} {a{b}}"),
    ],
)
def test_a_define_is_a_template(planned, typed, rendered):
    assert planned(f'[cmake.defines]\nX = "{typed}"').values.defines == {"X": rendered}


@pytest.mark.parametrize(
    "text", ["{{0}}", "{{'a'}}", "{{1,2},{3,4}}", "{{name}}", "a {{ b", "{{}}"]
)
def test_braces_that_were_meant_as_text_get_a_message(planned, text):
    with pytest.raises(InputError) as refused:
        planned(f'[cmake.defines]\nX = "{text}"')
    assert refused.value.cause.startswith("recipes/x/cuda130.toml: cmake.defines.X: ")
    assert "write {{ '{{' }} for each" in refused.value.fix


def test_a_rendered_word_is_one_word_and_only_a_run_knows_prefix_and_jobs(planned):
    words = """["make", "A={{ nv_sm | join(' ') }}; $(x)", "-j{{ jobs + 1 }}", "{{ prefix }}"]"""
    plan = planned(SCRIPT.replace('["make"]', words) + "env.JOBS = '{{ jobs }}'\nenv.LEVEL = 3")
    values = values_of(plan.recipe, plan.targets, str, prefix="/p", jobs=7)
    assert values.commands == (("make", f"A={' '.join(plan.targets.nv_sm)}; $(x)", "-j8", "/p"),)
    assert values.env == {"JOBS": "7", "LEVEL": "3"}
    assert Needs.of(plan.recipe, "13.0").requires == ("make",)


def test_only_a_run_knows_the_folders_of_dependencies_and_toolkit(planned):
    plan = planned('cmake.defines.A = "{{ deps_prefix }}/lib"\nbuild.env.B = "{{ toolkit_root }}"')
    values = values_of(plan.recipe, plan.targets, str, deps_prefix="/d", toolkit_root="/t")
    assert (values.defines, values.env) == ({"A": "/d/lib"}, {"B": "/t"})
    assert str(plan.files.root) not in repr(plan.values)


def test_the_new_tables_are_recorded_whole(planned):
    plan = planned(
        '[build]\nsystem = "meson"\ndirectory = "a b"\nenv.X = "{{ cuda }}"\n'
        '[meson.options]\ncuda = true\n"sub:list" = ["a", "b"]\n'
        '[install]\n"include/x" = "api/*.h"\n' + EXTRA + f'git = "../dep"\nrev = "{"a" * 40}"'
    )
    assert plan.values.options == {"cuda": True, "sub:list": "a,b"}
    plan.files.own.write_text(dump_recipe(plan.recipe))
    assert load_recipe(plan.files).recipe == plan.recipe


def test_a_define_may_still_be_named_like_a_newer_table(planned):
    assert planned("[cmake.defines]\ninstall = true").values.defines == {"install": True}


@pytest.mark.parametrize(
    ("text", "key", "said"),
    [
        ('cmake.defines.X = "{{ cmake_arch }}"', "cmake.defines.X", "Did you mean cmake_archs?"),
        ('cmake.defines.X = "{{ nv_sm }}"', "cmake.defines.X", "{{ nv_sm | join(';') }}"),
        ('cmake.defines.X = "{{ prefix }}"', "cmake.defines.X", "'prefix' is not a variable here"),
        ('cmake.defines.X = "{{ ptx[5] }}"', "cmake.defines.X", "cannot fill in"),
        ('cmake.defines.X = "{{ cuda.__class__ }}"', "cmake.defines.X", "unsafe"),
        ('build.system = "make"', "build.system", 'Use "script"'),
        ('build.system = "mesn"', "build.system", "Did you mean meson?"),
        ('build.system = "script"', "build.commands", "missing"),
        ('build.commands = [["make"]]', "build.commands", 'set system = "script"'),
        (SCRIPT.replace('[["make"]]', '["make install"]'), "build.commands", "list of words"),
        (SCRIPT + "[cmake.defines]\nA = 1", "cmake", "does not go with the build system script"),
        ("meson.options.a = 1", "meson", 'set system = "meson"'),
        ('build.directory = "../x"', "build.directory", "inside the source"),
        ('build.env.CC = "clang"', "build.env.CC", "is set by depbuild"),
        ('build.env."A B" = "1"', "build.env.A B", "is not a variable"),
        ('[install]\nlib = "/usr/lib/*"', "install.lib", "is not inside"),
        ('[install]\nlib = "**.so"', "install.lib", "is not a glob"),
        ('[install]\n"../lib" = "*.so"', "install.../lib", "is not a folder of the package"),
        ('[install]\ninclude.x = "*.h"', "install.include", '"include/foo" = '),
        ('[install]\nrequires = "nccl"', "install.requires", "Move it above"),
        (EXTRA + 'url = "https://example.org/x"', "extra_sources", "is not pinned"),
        (EXTRA + 'git = "../x"\nrev = "main"', "extra_sources.rev", "not a whole commit hash"),
    ],
)
def test_a_mistake_names_its_key_and_fix(planned, text, key, said):
    with pytest.raises(InputError) as refused:
        planned(text)
    (error,) = refused.value.errors
    assert error.cause.startswith(f"recipes/x/cuda130.toml: {key}: ")
    assert said in str(error)
