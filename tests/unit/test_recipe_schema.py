"""The JSON schema that editors check recipe files with."""

import json
import tomllib

import pytest
from jsonschema import Draft7Validator
from support.projects import REPOSITORY

from depbuild.recipe.model import KEYS
from depbuild.recipe.schema import schema_text

SCHEMA = json.loads(schema_text())


def complaints(text):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(tomllib.loads(text))]


def test_it_is_a_schema_with_descriptions_defaults_and_examples():
    Draft7Validator.check_schema(SCHEMA)
    system = SCHEMA["properties"]["build"]["properties"]["system"]
    assert system["description"].startswith("The library's build system.")
    assert (system["default"], system["examples"]) == ("cmake", ["script"])


@pytest.mark.parametrize("project", [".", "examples/*", "tests/data/*/*"])
def test_shipped_and_released_recipes_pass(project):
    paths = list(REPOSITORY.glob(f"{project}/recipes/*/*.toml"))
    assert paths
    assert {path: found for path in paths if (found := complaints(path.read_text("utf-8")))} == {}


def test_each_keys_example_passes():
    lines = [f"{name} = {key.example}" for name, key in KEYS.items()]
    assert [line for line in lines if complaints(line)] == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "format = 1\ncuda = 13.0\nversion = 2.5",
        'archs = [8.0, 90, "9.0a"]\nshare_ptx = [7.5, 10.0]\nrequires = "nccl"',
        "archs = { linux-64 = [8.0, 9.0], linux-aarch64 = 9.0 }",
        'prepare = [["make", "-j", 2]]\nmemory_per_job = 4',
        '[cmake.defines]\nA = 3.10\nB = ["a", 1]\nC = true',
        'only_variants = true\n[variants.debug]\ntoolkits = "cuda12*"\ncmake.defines.A = 1',
    ],
)
def test_a_part_of_a_recipe_passes_as_people_type_it(text):
    assert complaints(text) == []


@pytest.mark.parametrize(
    "text",
    [
        'arch = "8.0"',
        "[cmake]\nnightly = false",
        '[[extra_sources]]\nfoldr = "dep"',
        '[variants.debug]\narch = "8.0"',
        "[variants.debug]\nonly_variants = true",
        'toolkits = "cuda12*"',
        'archs.linux-32 = "8.0"',
        'nightly = "no"',
        'toolchain = "sytem"',
        'prepare = ["make generate"]',
    ],
)
def test_an_unknown_key_or_a_wrong_type_is_flagged(text):
    assert len(complaints(text)) == 1
