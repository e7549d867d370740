"""Asking cuobjdump what one fat binary holds."""

import re
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from depbuild.arch.target import Code, Target, parse_target
from depbuild.base.errors import BuildError
from depbuild.base.process import output_of
from depbuild.base.span import Damaged, Span
from depbuild.gpucode.fatbins import KINDS, USUAL_START, FatbinContents, Image, contents_of

# At least one. It is called only for NVIDIA's code, and each is fetched only when its turn comes.
Cuobjdumps = Callable[[], Iterable[Path]]
# cuobjdump needs about five times its input in memory, so it gets this much, or one image.
_BATCH = 16 << 20
_SMALL_BATCH = 1 << 20  # when it prints the code too
_DUMPS_AT_ONCE = 3
_CHUNK = 1 << 20
_IMAGE = re.compile(r"^Fatbin (elf|ptx|nvvm) code:\n=+\narch = (sm_[1-9]\d{1,2}[af]?)$", re.M)
# cuobjdump does not print what LTO IR defines, so it is never taken for empty.
_OTHER_IMAGE = re.compile(r"^Fatbin (?!elf|ptx)\w+ code:$", re.M)
_BORDER = re.compile(r"\n(?=Fatbin \w+ code:\n)")
_IDENTIFIER = re.compile(r"^identifier = (.+)$", re.M)
# A function or variable: a cubin's symbol that is not just a reference, or a PTX declaration.
# CUDA 13.5's cuobjdump prints one more column than earlier ones, and no STT_.
DEFINITION = re.compile(
    r"^(?:STT_)?(?:FUNC|OBJECT|CUDA_\w+) (?!.* U ).*"
    r"|^(?:\.\w+ +)?\.(?:entry|func|global|const)\b",
    re.M,
)


class Dump(NamedTuple):
    """One that `is_empty` defines no function and no variable, so no GPU can miss it."""

    code: Code
    identifier: str | None
    is_empty: bool


def dump_all(fatbins: Sequence[Span], cuobjdumps: Cuobjdumps) -> dict[Span, Dump]:
    """A cuobjdump may refuse what another toolkit made, so each is tried in turn."""
    contents = {fatbin: contents_of(fatbin) for fatbin in fatbins}
    if not any(one.images for one in contents.values()):
        return {fatbin: _dump_of(one, "") for fatbin, one in contents.items()}
    refusals = []
    for cuobjdump in cuobjdumps():
        try:
            return _dumped(contents, cuobjdump)
        except Damaged as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _dumped(contents: dict[Span, FatbinContents], cuobjdump: Path) -> dict[Span, Dump]:
    """Starting cuobjdump takes longer than most fat binaries do, so it is shown many at once."""
    small = [image for one in contents.values() if one.may_be_empty for image in one.images]
    large = [image for one in contents.values() if not one.may_be_empty for image in one.images]
    with_code = [str(cuobjdump), "--dump-elf-symbols", "--dump-ptx"]
    jobs = [(with_code, batch) for batch in _batches(small, _SMALL_BATCH)]
    jobs += [([str(cuobjdump)], batch) for batch in _batches(large, _BATCH)]
    with ThreadPoolExecutor(_DUMPS_AT_ONCE) as pool:
        texts = dict(chain.from_iterable(pool.map(lambda job: _printed(*job), jobs)))
    return {
        fatbin: _dump_of(one, "".join(texts[image] for image in one.images))
        for fatbin, one in contents.items()
    }


def _dump_of(contents: FatbinContents, text: str) -> Dump:
    listed = _IMAGE.findall(text)

    def targets(kind: str) -> Iterator[Target]:
        names = [name for its_kind, name in listed if its_kind == kind]
        held = [image for image in contents.images if image.kind == kind]
        if len(names) != len(held):
            raise Damaged(f"cuobjdump lists {len(names)} of its {len(held)} {kind} images")
        # Before CUDA 12.9, cuobjdump prints 100f as 100.
        for name, image in zip(names, held, strict=True):
            target = parse_target(name)
            yield Target(target.capability, target.suffix or ("f" if image.is_family else ""))

    code = Code.of(*map(targets, KINDS.values())) | contents.joined
    if contents.images and not code:
        raise Damaged("a fat binary has no cubin, PTX or LTO IR, but code of another kind")
    identifier = _IDENTIFIER.search(text)
    has_code = DEFINITION.search(text) or _OTHER_IMAGE.search(text)
    return Dump(
        code,
        identifier[1].strip() if identifier else contents.identifier,
        is_empty=contents.may_be_empty and not has_code,
    )


def _batches(images: list[Image], limit: int) -> list[list[Image]]:
    batches: list[list[Image]] = []
    size = 0
    for image in images:
        if not batches or (size := size + image.size) > limit:
            batches.append([])
            size = image.size
        batches[-1].append(image)
    return batches


def _printed(command: Sequence[str], images: list[Image]) -> list[tuple[Image, str]]:
    """What is said of each image."""
    with tempfile.NamedTemporaryFile(prefix="depbuild-", suffix=".fatbin") as copy:
        copy.write(USUAL_START + struct.pack("<Q", sum(one.size for one in images)))
        for content in (one.content for one in images):
            copy.writelines([content] if isinstance(content, bytes) else _chunks(content))
        copy.flush()
        try:
            text = output_of([*command, copy.name])
        except BuildError as error:
            if isinstance(error.__cause__, OSError):  # the tool is at fault, not the file
                raise
            said = error.fix.strip().replace(copy.name, "a fat binary")
            raise Damaged(f"{error.cause}: {said[-200:]}") from error
    texts = _BORDER.split(f"\n{text}")[1:] if images[1:] else [text]
    if len(texts) != len(images):  # it passed over one, and we cannot tell which
        return [said for one in images for said in _printed(command, [one])]
    return [(one, _essence(said)) for one, said in zip(images, texts, strict=True)]


def _chunks(span: Span) -> Iterator[bytes]:
    for offset in range(0, span.size, _CHUNK):
        yield span.part(offset, min(_CHUNK, span.size - offset)).read()


def _essence(text: str) -> str:
    """The heading, and the first definition. A library's PTX may be gigabytes."""
    first = DEFINITION.search(text)
    return f"{text[: first.end() if first else None]}\n"
