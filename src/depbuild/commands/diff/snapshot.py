"""All that is compared of one package, wheel, folder or binary, read in one pass."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import IO, NamedTuple

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.process import end_if_stopping
from depbuild.base.span import Damaged, Span
from depbuild.commands.diff.exports import Linkage, linkage_of
from depbuild.conda.keys import PACKAGES_KEY
from depbuild.conda.siblings import with_needed
from depbuild.gpucode import files
from depbuild.gpucode.bundles import BUNDLE, PACKED_BUNDLE
from depbuild.gpucode.code import GpuCode
from depbuild.gpucode.fatbins import FATBIN
from depbuild.gpucode.kernels import Cubins, Kernel, code_and_kernels, cubins_of, kernels_of
from depbuild.gpucode.loose import LooseCode, alternatives, is_for_gpu, read_loose

_CONDAS_INDEX = "info/index.json"
_METADATA = re.compile(rf"{re.escape(_CONDAS_INDEX)}|[^/]+\.dist-info/METADATA")
_LARGEST_METADATA = 16 << 20
_LOOSE = "cubins and code objects"


class FileFacts(NamedTuple):
    size: int
    identity: str  # a hash of its content, or where a link leads


@dataclass(frozen=True, eq=False)
class BinaryFacts:
    path: str
    linkage: Linkage = field(default_factory=Linkage)
    code: Sequence[GpuCode] = ()
    kernels: Sequence[Kernel] = ()
    damage: str = ""  # why it cannot be read


@dataclass
class Snapshot:
    path: Path
    files: dict[str, FileFacts] = field(default_factory=dict)
    binaries: list[BinaryFacts] = field(default_factory=list)
    dependencies: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)  # what of each file is not compared
    is_split: bool = False

    @property
    def is_binary(self) -> bool:
        return self.path.is_file() and [*self.files] == [self.path.name]


def snapshot_of(path: Path) -> Snapshot:
    """A package of ours counts together with the packages of its build that it depends on."""
    snapshot = _of_one(path)
    if snapshot.is_split:
        indexes = with_needed(path)
        for other in map(_of_one, [*indexes][1:]):
            snapshot.files |= other.files
            snapshot.binaries += other.binaries
            snapshot.dependencies |= other.dependencies
            snapshot.skipped |= other.skipped
        own = indexes[path][PACKAGES_KEY]
        snapshot.dependencies = {one for one in snapshot.dependencies if one.split()[0] not in own}
    return snapshot


def _of_one(path: Path) -> Snapshot:
    snapshot = Snapshot(path)
    loose: list[tuple[str, LooseCode]] = []
    cubins: Cubins = []
    for listed in files.files_in(path, with_info=True):
        name, size, stream, link = listed
        if not stream:
            snapshot.files[name] = FileFacts(0, link)
            continue
        with files.unpacking(path):
            head = stream.read(_LARGEST_METADATA if _METADATA.fullmatch(name) else files.HEAD)
        if not files.is_binary(head):
            with files.unpacking(path):
                snapshot.files[name] = FileFacts(size, _digest(head, stream))
            if _METADATA.fullmatch(name):
                snapshot.dependencies |= _dependencies(path, name, head)
                snapshot.is_split |= path.is_file() and f'"{PACKAGES_KEY}":'.encode() in head
            elif files.may_hide_code(name, head):
                snapshot.skipped[name] = "what it holds"
            continue
        with files.on_disk(path, listed, head) as file:
            file.seek(0)
            snapshot.files[name] = FileFacts(size, _digest(b"", file))
            try:
                if is_for_gpu(content := Span.whole(file)):
                    cubins += cubins_of([piece := read_loose(content)])
                    loose.append((name, piece))
                else:
                    snapshot.binaries.append(binary := _binary(content, name))
                    if not binary.linkage.is_whole:
                        snapshot.skipped[name] = "its symbols"
            except Damaged as error:
                snapshot.binaries.append(BinaryFacts(name, damage=str(error)))
    if _CONDAS_INDEX in snapshot.files:
        snapshot.files = {n: one for n, one in snapshot.files.items() if not n.startswith("info/")}
        snapshot.binaries = [one for one in snapshot.binaries if one.path in snapshot.files]
    if loose:  # a program chooses among them, so they count only together
        code = [GpuCode(console.some(names, 2), code) for names, code in alternatives(loose)]
        name = _LOOSE if loose[1:] else loose[0][0]
        snapshot.binaries.append(BinaryFacts(name, code=code, kernels=[*kernels_of(cubins)]))
    return snapshot


def _binary(content: Span, name: str) -> BinaryFacts:
    code, kernels = code_and_kernels(content, name)
    has_no_host = any(map(content.starts_with, (FATBIN, BUNDLE, PACKED_BUNDLE)))
    return BinaryFacts(name, Linkage() if has_no_host else linkage_of(content, name), code, kernels)


def _digest(head: bytes, rest: IO[bytes]) -> str:
    digest = hashlib.sha256(head)
    while chunk := rest.read(1 << 20):
        end_if_stopping()
        digest.update(chunk)
    return digest.hexdigest()


def _dependencies(path: Path, name: str, text: bytes) -> set[str]:
    if name != _CONDAS_INDEX:
        headers = BytesHeaderParser().parsebytes(text)
        found = [*map(str, headers.get_all("Requires-Dist", ()))]
        found += (f"python {one}" for one in headers.get_all("Requires-Python", ()))
        return {" ".join(one.split()) for one in found}
    try:
        index = json.loads(text)
        optional = [one + " (if installed)" for one in index.get("constrains") or []]
        return {" ".join(one.split()) for one in (index.get("depends") or []) + optional}
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise InputError(f"{path}: {name} is not valid", "Download or build it again.") from None
