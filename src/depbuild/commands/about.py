"""Where a package came from, as its bill of materials says."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.commands.recorded_project import record_of
from depbuild.conda.info import BILL, read_info
from depbuild.package.bill import OURS, bill_of
from depbuild.package.included import COPIED, STATIC, UNTRACED
from depbuild.package.materials import Materials
from depbuild.recipe.lock import Package, Wheel
from depbuild.recipe.shape import validate
from depbuild.toolchain.model import OwnPackage

About = dict[str, Any]
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def stored_bill(package: Path) -> bytes | None:
    """None for a package from before there were any."""
    record_of(package)
    return read_info(package, BILL).get(BILL)


def about(package: Path) -> About:
    try:
        bill = stored_bill(package)
        found = _summary(json.loads(bill or _from_recipe(package)))
        found |= {} if bill else dict.fromkeys((STATIC, COPIED, UNTRACED))
        described(found)  # which meets every value
    except _DAMAGE:
        raise InputError(
            f"{package}: its record of what it was made from is damaged",
            "Download or build it again.",
        ) from None
    return found


def _from_recipe(package: Path) -> str:
    """As much of a bill as an earlier release's record gives."""
    record, info = record_of(package), read_info(package, "index.json", "recipe/")
    index = json.loads(info["index.json"])
    recipe, mistakes = validate(tomllib.loads(info["recipe/recipe.toml"].decode()))
    lock = tomllib.loads(info["recipe/recipe.lock"].decode())
    (section,) = (one for one in lock.values() if isinstance(one, dict))
    if mistakes:
        raise ValueError
    locked: list[Package | Wheel] = [Wheel(**row) for row in section.get("wheels", ())]
    locked += [Package(**row) for row in (*section["packages"], *section.get("tools", ()))]
    patches = {name: sha256(info[f"recipe/patches/{name}"]).hexdigest() for name in recipe.patches}
    materials = Materials(
        recipe,
        record["library"],
        index["subdir"],
        record["source"]["tree"],
        patches,
        locked,
        record["compilers"],
        own=[
            OwnPackage(name, "", its, (), ()) for name, its in record.get("built_with", {}).items()
        ],
    )
    return bill_of(materials, index["name"], ())


def _summary(bill: Any) -> About:
    package, parts = bill["metadata"]["component"], defaultdict(list)
    for one in bill["components"]:
        parts[_facts(one)["role"][0]].append(one)
    owners = [*parts["system"], *parts["project"], *parts["toolchain"]]
    owners.sort(key=lambda one: (one["name"], one.get("purl", "")))
    files = [(file, _package(one)) for one in owners for file in one.get("components", ())]
    files += [(file, None) for file in parts["outside"]]  # type: ignore[misc]
    patches = sorted(parts["patch"], key=lambda one: int(_facts(one)["order"][0]))
    return {
        "name": package["name"],
        "version": package["version"],
        "summary": package.get("description"),
        "homepage": next(iter(_urls(package)), None),
        "license": _licence(package),
        "depbuild": bill["metadata"]["tools"]["components"][0].get("version"),
        "source": _source(parts["source"][0]),
        "extra_sources": list(map(_source, parts["extra-source"])),
        "patches": [{"name": one["name"], "sha256": _hash(one)} for one in patches],
        **{
            how: [
                {"name": file["name"], "package": owner, "sha256": _hash(file), "files": ours}
                for file, owner in files
                if (ours := _facts(file)[how])
            ]
            for how in (STATIC, COPIED)
        },
        UNTRACED: _facts(package)[UNTRACED],
        "toolchain": list(map(_package, owners)),
    }


def _source(part: Any) -> About:
    facts = {name: next(iter(_facts(part)[name]), None) for name in ("commit", "tree", "folder")}
    found = {"name": part["name"], "urls": _urls(part), "purl": part.get("purl")}
    return found | {"sha256": _hash(part), **facts}


def _package(part: Any) -> About:
    found = {name: part.get(name) or None for name in ("name", "version", "purl")}
    origin = {"toolchain": "lock"}.get(role := _facts(part)["role"][0], role)
    return found | {"from": origin, "license": _licence(part), "sha256": _hash(part)}


def _facts(part: Any) -> dict[str, list[str]]:
    facts = defaultdict(list)
    for one in part["properties"]:
        facts[one["name"].removeprefix(OURS)].append(one["value"])
    return facts


def _urls(part: Any) -> list[str]:
    return [one["url"] for one in part.get("externalReferences", ())]


def _hash(part: Any) -> str | None:
    return next((one["content"] for one in part.get("hashes", ())), None)


def _licence(part: Any) -> str | None:
    tables = (one.get("license", one) for one in part.get("licenses", ()))
    return next((one.get("id") or one.get("name") or one["expression"] for one in tables), None)


def described(found: About) -> str:
    made_by = found["depbuild"] or "of an earlier release, which wrote no bill of materials"
    top = [("summary", found["summary"]), ("homepage", found["homepage"])]
    top += [("licence", found["license"]), ("made by", f"depbuild {made_by}")]
    sections: dict[str, Sequence[Sequence[str]]] = {
        f"{found['name']} {found['version']}": [row for row in top if row[1]],
        "Source": list(_source_rows(found["source"])),
        **{f"Source in {one['folder']}/": [*_source_rows(one)] for one in found["extra_sources"]},
        "Patches, in order": [(one["name"], one["sha256"]) for one in found["patches"]],
        "Linked in statically": _file_rows(found[STATIC]),
        "Copied in": _file_rows(found[COPIED]),
        "Not traced, since no link of them was seen": [(one,) for one in found[UNTRACED] or ()],
        "Toolchain": [(_named(one), one["license"] or "") for one in found["toolchain"]],
    }
    return "\n\n".join(
        console.printable(title)
        + "\n"
        + console.table([("", *map(console.printable, row)) for row in rows])
        for title, rows in sections.items()
        if rows
    )


def _source_rows(source: About) -> Iterator[tuple[str, str]]:
    for place in source["urls"] or [source["purl"] or "a path of the machine that built it"]:
        yield "from", place
    labels = {"sha256": "sha256", "commit": "commit", "tree": "its files' digest"}
    yield from ((label, source[key]) for key, label in labels.items() if source[key])


def _file_rows(files: list[About] | None) -> list[tuple[str, ...]]:
    if files is None:
        return [("not recorded",)]
    rows: list[tuple[str, ...]] = []
    for one in files:
        owner = one["package"]
        whose = _named(owner) if owner else f"no package (sha256 {one['sha256'][:12]})"
        licence = owner["license"] if owner else ""
        rows.append((one["name"], f"in {console.some(one['files'], 2)}", whose, licence or ""))
    return rows


def _named(package: About) -> str:
    whose = {"project": "(the project's)", "system": "(the machine's)"}.get(package["from"])
    return " ".join(filter(None, [package["name"], package["version"], whose]))
