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
from depbuild.gpucode.containers import FATBIN

# At least one. It is called only for NVIDIA's code, and each is fetched only when its turn comes.
Cuobjdumps = Callable[[], Iterable[Path]]
_KINDS = {1: "ptx", 2: "elf", 8: "nvvm"}
_FAMILY_FLAG = 1 << 21
# cuobjdump needs about five times its input in memory, so it gets this much, or one image.
_BATCH = 16 << 20
_SMALL_BATCH = 1 << 20  # when it prints the code too
_DUMPS_AT_ONCE = 3
_CHUNK = 1 << 20
# Above this size there is surely a kernel, and printing the code would be slow.
_MAY_BE_EMPTY = 1 << 17
_IMAGE = re.compile(r"^Fatbin (elf|ptx|nvvm) code:\n=+\narch = (sm_[1-9]\d{1,2}[af]?)$", re.M)
# cuobjdump does not print what LTO IR defines, so it is never taken for empty.
_OTHER_IMAGE = re.compile(r"^Fatbin (?!elf|ptx)\w+ code:$", re.M)
_BORDER = re.compile(r"\n(?=Fatbin \w+ code:\n)")
_IDENTIFIER = re.compile(r"^identifier = (.+)$", re.M)
# A function or variable: a cubin's symbol that is not just a reference, or a PTX declaration.
_DEFINITION = re.compile(
    r"^STT_(?:FUNC|OBJECT|CUDA_\w+) +\S+ +\S+ +(?!U )\S"
    r"|^(?:\.\w+ +)?\.(?:entry|func|global|const)\b",
    re.M,
)


class Dump(NamedTuple):
    """One that `is_empty` defines no function and no variable, so no GPU can miss it."""

    code: Code
    identifier: str | None
    is_empty: bool


class _Image(NamedTuple):
    """One cubin, PTX text or piece of LTO IR, with its header."""

    span: Span
    kind: str | None
    is_family: bool


def dump_all(fatbins: Sequence[Span], cuobjdumps: Cuobjdumps) -> dict[Span, Dump]:
    """A cuobjdump may refuse what another toolkit made, so each is tried in turn."""
    if not (images := {fatbin: list(_images(fatbin)) for fatbin in fatbins}):
        return {}
    refusals = []
    for cuobjdump in cuobjdumps():
        try:
            return _dumped(images, cuobjdump)
        except Damaged as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _dumped(images: dict[Span, list[_Image]], cuobjdump: Path) -> dict[Span, Dump]:
    """Starting cuobjdump takes longer than most fat binaries do, so it is shown many at once."""
    small = [one for fatbin in images if fatbin.size <= _MAY_BE_EMPTY for one in images[fatbin]]
    large = [one for fatbin in images if fatbin.size > _MAY_BE_EMPTY for one in images[fatbin]]
    with_code = [str(cuobjdump), "--dump-elf-symbols", "--dump-ptx"]
    jobs = [(with_code, batch) for batch in _batches(small, _SMALL_BATCH)]
    jobs += [([str(cuobjdump)], batch) for batch in _batches(large, _BATCH)]
    with ThreadPoolExecutor(_DUMPS_AT_ONCE) as pool:
        texts = dict(chain.from_iterable(pool.map(lambda job: _printed(*job), jobs)))
    return {
        fatbin: _dump_of(held, "".join(texts[one] for one in held), fatbin.size <= _MAY_BE_EMPTY)
        for fatbin, held in images.items()
    }


def _dump_of(images: list[_Image], text: str, is_small: bool) -> Dump:
    listed = _IMAGE.findall(text)

    def targets(kind: str) -> Iterator[Target]:
        names = [name for its_kind, name in listed if its_kind == kind]
        held = [image for image in images if image.kind == kind]
        if len(names) != len(held):
            raise Damaged(f"cuobjdump lists {len(names)} of its {len(held)} {kind} images")
        # Before CUDA 12.9, cuobjdump prints 100f as 100.
        for name, image in zip(names, held, strict=True):
            target = parse_target(name)
            yield Target(target.capability, target.suffix or ("f" if image.is_family else ""))

    identifier = _IDENTIFIER.search(text)
    return Dump(
        Code.of(targets("elf"), targets("ptx"), targets("nvvm")),
        identifier[1].strip() if identifier else None,
        is_empty=is_small and not _DEFINITION.search(text) and not _OTHER_IMAGE.search(text),
    )


def _images(fatbin: Span) -> Iterator[_Image]:
    (offset,) = fatbin.unpack("<H", 6)
    while offset < fatbin.size:
        kind, header_size, size, flags = fatbin.unpack("<H2xIQ24xQ", offset)
        if header_size < 48:
            raise Damaged("an image's header is not valid")
        span = fatbin.part(offset, header_size + size)
        yield _Image(span, _KINDS.get(kind), bool(flags & _FAMILY_FLAG))
        offset += span.size


def _batches(images: list[_Image], limit: int) -> list[list[_Image]]:
    batches: list[list[_Image]] = []
    size = 0
    for image in images:
        if not batches or (size := size + image.span.size) > limit:
            batches.append([])
            size = image.span.size
        batches[-1].append(image)
    return batches


def _printed(command: Sequence[str], images: list[_Image]) -> list[tuple[_Image, str]]:
    """What is said of each image."""
    with tempfile.NamedTemporaryFile(prefix="depbuild-", suffix=".fatbin") as copy:
        copy.write(struct.pack("<4sHHQ", FATBIN, 1, 16, sum(one.span.size for one in images)))
        for span in (one.span for one in images):
            for offset in range(0, span.size, _CHUNK):
                copy.write(span.part(offset, min(_CHUNK, span.size - offset)).read())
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


def _essence(text: str) -> str:
    """The heading, and the first definition. A library's PTX may be gigabytes."""
    first = _DEFINITION.search(text)
    return f"{text[: first.end() if first else None]}\n"
