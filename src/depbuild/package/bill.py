"""A package's bill of materials, as CycloneDX. docs/bill-of-materials.md has its properties."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import quote

from cyclonedx import spdx
from cyclonedx.model import (
    ExternalReference,
    ExternalReferenceType,
    HashAlgorithm,
    HashType,
    Property,
    XsUri,
)
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentScope, ComponentType
from cyclonedx.model.license import DisjunctiveLicense, License, LicenseExpression
from cyclonedx.output.json import JsonV1Dot6
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from depbuild.base.errors import BuildError
from depbuild.package.included import UNTRACED, Included
from depbuild.package.materials import Materials
from depbuild.recipe.lock import Package, Wheel
from depbuild.recipe.model import Source

OURS = "depbuild:"  # starts the name of each of our properties
_validator = JsonStrictValidator(SchemaVersion.V1_6)


def bill_of(materials: Materials, name: str, files: Collection[str]) -> str:
    """For the conda package `name`, which has these files of the stage."""
    purl = PackageURL("conda", None, name, materials.recipe.version, {"subdir": materials.platform})
    return _written(materials, purl, [one for one in materials.included if one.file in files])


def bill_of_wheel(
    materials: Materials, stem: str, files: Mapping[str, str], copied: Iterable[Included]
) -> str:
    """`files` gives the name in the stage of each file in the wheel."""
    by_file = defaultdict(list)
    for one in materials.included:
        by_file[one.file].append(one)
    moved = [replace(one, file=name) for name, staged in files.items() for one in by_file[staged]]
    name, version = stem.split("-")
    return _written(materials, PackageURL("pypi", None, name, version), [*moved, *copied])


def _written(materials: Materials, purl: PackageURL, included: Sequence[Included]) -> str:
    recipe, bom = materials.recipe, Bom()
    bom.metadata.component = package = _component(
        "package",
        purl.name,
        {UNTRACED: [one.file for one in included if one.how == UNTRACED]},
        licence=recipe.license,
        version=purl.version,
        purl=purl,
        description=recipe.summary_of(purl.name),
        external_references=_references(ExternalReferenceType.WEBSITE, [recipe.homepage]),
    )
    tool = Component(name="depbuild", version=materials.made_by, type=ComponentType.APPLICATION)
    bom.metadata.tools.components.add(tool)
    traced = [one for one in included if one.how != UNTRACED]
    parts = [*_sources(materials), *_toolchain(materials, traced)]
    bom.components.update(parts)
    bom.register_dependency(package, [one for one in parts if one.scope != ComponentScope.EXCLUDED])

    document = json.loads(JsonV1Dot6(bom).output_as_string())
    del document["serialNumber"], document["metadata"]["timestamp"]  # the library always adds them
    text = json.dumps(_in_order(document), indent=1, sort_keys=True) + "\n"
    if fault := _validator.validate_str(text):
        raise BuildError(
            f"the bill of materials of {purl.name} is not valid CycloneDX: {fault.data.message}",
            "This is a fault of depbuild's. Please report it.",
        )
    return text


def _sources(materials: Materials) -> Iterator[Component]:
    recipe = materials.recipe
    # Only a local folder has no hash of its own.
    facts = {"tree": [materials.source_tree] if recipe.source.path else []}
    pypi = recipe.source.pypi
    purl = PackageURL("pypi", None, pypi, recipe.version) if pypi else None
    known = {"licence": recipe.license, "version": recipe.version, "purl": purl}
    yield _source("source", pypi or materials.library, recipe.source, facts, **known)
    for extra in recipe.extra_sources:
        folder = posixpath.normpath(extra.folder)
        named = extra.name or posixpath.basename(folder)
        yield _source("extra-source", named, extra.source, {"folder": [folder]}, key=folder)
    for number, (patch, digest) in enumerate(materials.patches.items(), 1):
        facts = {"order": [str(number)]}
        yield _component("patch", patch, facts, sha256=digest, type=ComponentType.FILE)


def _source(
    role: str, name: str, source: Source, facts: dict[str, list[str]], **more: Any
) -> Component:
    git = re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", source.git or "")  # git's user@host:path
    places = _references(ExternalReferenceType.DISTRIBUTION, [source.url, *source.mirrors])
    places += _references(ExternalReferenceType.VCS, [git])
    facts = facts | {"commit": [source.rev] if source.rev else []}
    return _component(role, name, facts, sha256=source.sha256, external_references=places, **more)


def _toolchain(materials: Materials, included: Sequence[Included]) -> Iterator[Component]:
    """Only those with a file in the package are in its scope."""
    owned: dict[str, dict[str, list[Included]]] = defaultdict(lambda: defaultdict(list))
    for one in included:
        owned[one.owner][one.name + one.sha256].append(one)

    def owner(role: str, key: str, name: str, facts: Any, **more: Any) -> Component:
        files = [_file("file", uses) for uses in owned[key].values()]
        scope = ComponentScope.REQUIRED if files else ComponentScope.EXCLUDED
        licence = materials.licences.get(key, "")
        return _component(role, name, facts, key, licence, components=files, scope=scope, **more)

    for key, locked in {one.sha256: one for one in materials.locked}.items():
        purl = _purl_of(locked)
        yield owner("toolchain", key, purl.name, {}, sha256=key, version=purl.version, purl=purl)
    for own in materials.own:  # not by its build, for which any with the same content may stand in
        yield owner("project", own.name, own.name, {"content": [own.content]}, version=own.version)
    yield from (_file("outside", uses) for uses in owned[""].values())
    if materials.recipe.toolchain == "system":
        toolkit, facts = materials.recipe.release, {"compilers": [materials.compilers]}
        yield owner("system", "system", toolkit.vendor.key, facts, version=toolkit.version)


def _file(role: str, uses: list[Included]) -> Component:
    first, facts = uses[0], defaultdict(list)
    for one in uses:
        facts[one.how].append(one.file)
    key = f"{first.owner or first.sha256}/{first.name}"
    return _component(role, first.name, facts, key, sha256=first.sha256, type=ComponentType.FILE)


def _purl_of(locked: Package | Wheel) -> PackageURL:
    if isinstance(locked, Package) and not locked.wheel:
        channel = "" if locked.channel.startswith("file:") else locked.channel or "conda-forge"
        details = {"build": locked.build, "channel": channel, "subdir": locked.subdir}
        return PackageURL("conda", None, locked.name, locked.version, details)
    wheel = locked if isinstance(locked, Wheel) else Wheel(locked.wheel, locked.sha256)
    return PackageURL("pypi", None, wheel.name, wheel.version, {"file_name": wheel.file})


def _component(
    role: str,
    name: str,
    facts: Mapping[str, Iterable[str]],
    key: str = "",
    licence: str = "",
    sha256: str | None = None,
    **more: Any,
) -> Component:
    facts = {"role": [role], **facts}
    return Component(
        name=name,
        bom_ref=f"{role}:{key or name}",  # or the library would make one up by chance
        licenses=[_licence(licence)] if licence else [],
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=sha256)] if sha256 else [],
        properties=[Property(name=OURS + one, value=text) for one in facts for text in facts[one]],
        **more,
    )


@cache
def _licence(text: str) -> License:
    if known := spdx.fixup_id(text):
        return DisjunctiveLicense(id=known)
    try:  # CycloneDX's own check refuses a LicenseRef, and lets names pass that SPDX lacks
        return LicenseExpression(canonicalize_license_expression(text))
    except InvalidLicenseExpression:
        return DisjunctiveLicense(name=text)


def _references(kind: ExternalReferenceType, urls: Iterable[str | None]) -> list[ExternalReference]:
    """Without those that are a path of this machine."""
    remote = (url for url in urls if url and re.match(r"(?i)(?!file:)[a-z+]+://", url))
    mended = (re.sub(r"%(?![0-9A-Fa-f]{2})|#(?=.*#)", lambda c: quote(c[0]), one) for one in remote)
    quoted = (quote(url, safe="%/:?#@!$&()*+,;=") for url in mended)
    return [ExternalReference(type=kind, url=XsUri(url)) for url in quoted]


def _in_order(value: Any) -> Any:
    """Each list here is a set, whose order must not depend on the library's version."""
    if isinstance(value, dict):
        return {key: _in_order(item) for key, item in value.items()}
    if isinstance(value, list):
        return sorted(map(_in_order, value), key=lambda item: json.dumps(item, sort_keys=True))
    return value
