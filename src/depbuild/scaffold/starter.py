"""The files of a new project.

Most are this repository's own. pyproject.toml lists them, as the files that the wheel takes along.
"""

import json
import re
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import tomlkit

from depbuild import __version__
from depbuild.base.urls import without_credentials
from depbuild.recipe.schema import schema_text

WORKFLOW = ".github/workflows/nightly.yml"
SCHEMA = "recipe.schema.json"
_TAPLO = f"""\
# Has editors check and complete recipes. After an upgrade: depbuild schema > {SCHEMA}
[[rule]]
include = ["recipes/*/*.toml"]
schema.path = "{SCHEMA}"
"""
_INSTALL_FROM = re.compile(rb'(DEPBUILD_REQUIREMENT: )"\."')
_OTHER_TOOLKIT = re.compile(r"rocm|cuda(?!130\.)")  # a project starts with one recipe
_HERE = Path(__file__).parent


def starter_files(*, has_pyproject: bool) -> dict[str, bytes]:
    """By path from the top of the project. doit reads doit.cfg as well as pyproject.toml."""
    origin = _HERE / "project" if (_HERE / "project").is_dir() else _HERE.parents[2]
    tools = tomllib.loads((origin / "pyproject.toml").read_text("utf-8"))["tool"]
    found = {}
    for name in tools["hatch"]["build"]["targets"]["wheel"]["force-include"]:
        for path in [origin / name, *sorted((origin / name).rglob("*"))]:
            if not (path.is_dir() or _OTHER_TOOLKIT.match(path.name)):
                found[path.relative_to(origin).as_posix()] = path.read_bytes()
    del found["pyproject.toml"]
    # Our workflow installs the checkout; a user's must name depbuild. JSON's strings are YAML's.
    quoted = json.dumps(own_requirement()).encode()
    found[WORKFLOW] = _INSTALL_FROM.sub(lambda key: key[1] + quoted, found[WORKFLOW])
    found["README.md"] = (_HERE / "project-readme.md").read_bytes()
    found |= {SCHEMA: schema_text().encode(), "taplo.toml": _TAPLO.encode()}
    return found | _doit_settings(tools["doit"], in_pyproject=not has_pyproject)


def own_requirement() -> str:
    """What makes pip install this depbuild again, from where it came."""
    record = distribution("depbuild").read_text("direct_url.json")
    if not record:
        return f"depbuild=={__version__}"
    origin = json.loads(record)
    url = without_credentials(origin["url"]).replace(" ", "%20")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f"depbuild @ {url}"


def _doit_settings(doit: dict[str, Any], in_pyproject: bool) -> dict[str, bytes]:
    lines = ["# Adds `doit build` and `doit nightly` to doit."]
    if in_pyproject:
        lines.append(tomlkit.dumps({"tool": {"doit": doit}}))
        return {"pyproject.toml": "\n".join(lines).encode()}
    for kind, plugins in doit["plugins"].items():
        lines += [f"[{kind.upper()}]", *(f"{name} = {to}" for name, to in plugins.items()), ""]
    return {"doit.cfg": "\n".join(lines).encode()}
