"""The bill of materials of a wheel, whose files have other places than in the stage."""

from collections.abc import Mapping
from pathlib import Path

from depbuild.base.files import write_whole
from depbuild.conda.info import BILL, WHEEL_INFO
from depbuild.package.bill import bill_of_wheel
from depbuild.package.included import copied_by_auditwheel
from depbuild.package.materials import Materials
from depbuild.sandbox.folder import Sandbox
from depbuild.sandbox.pieces import pieces_in


def add_bill(
    materials: Materials, info: Path, stage: Path, places: Mapping[str, Path], sandbox: Sandbox
) -> None:
    """`info` is the unpacked wheel's .dist-info, and `places` has each staged file's place."""
    root, files = info.parent, dict[str, str]()
    for name, place in places.items():
        if not _has_code(place) and ".data/scripts/" in str(place):  # auditwheel moves a program
            place = next(root.glob(f"*.scripts/{place.name}"), place)
        if _has_code(place):  # a link has become a copy, or else a linker script
            real = (stage / name).resolve().relative_to(stage.resolve())
            files[str(place.relative_to(root))] = str(real)
    added = {*filter(_has_code, root.glob("*.libs/*"))} - {*places.values()}
    copied = copied_by_auditwheel(root, [str(one.relative_to(root)) for one in added], sandbox)
    bill = bill_of_wheel(materials, info.name.removesuffix(".dist-info"), files, copied)
    for name in (f"{WHEEL_INFO}/{BILL}", "sboms/depbuild.cdx.json"):  # the second is PEP 770's
        write_whole(info / name, bill)


def _has_code(path: Path) -> bool:
    return path.is_file() and any(pieces_in(str(path)))
