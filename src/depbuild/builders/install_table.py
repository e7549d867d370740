"""The recipe's [install]: files that the library does not install by itself."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from depbuild.base import console
from depbuild.base.errors import InputError
from depbuild.base.files import remove

_MOST_SUGGESTED = 6
_SCRATCH = re.compile(r"/(CMakeFiles|meson-private|[^/]*\.p)/")  # Meson's objects are in libx.so.p/


def install_listed(
    table: Mapping[str, Sequence[str]],
    roots: Sequence[Path],
    prefix: Path,
    origin: str,
    take: Callable[[Path], None] = lambda _: None,
) -> None:
    """Each glob is tried in the `roots`, in order. Its files replace the library's own.

    `take` is told of each file, and may refuse it.
    """
    wanted: dict[Path, Path] = {}
    for folder, patterns in table.items():
        where = f"{origin}: install.{folder}"
        for pattern in patterns:
            for name, source in _matches(pattern, roots, where):
                take(source)
                other = wanted.setdefault(prefix / folder / name, source)
                if other != source and not filecmp.cmp(other, source, shallow=False):
                    both = " and ".join(os.path.relpath(one, roots[0]) for one in (other, source))
                    raise InputError(f"{where}: {both} would both be {name}", "Narrow the glob.")
    for target, source in wanted.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        remove(target)
        # A link stays one if what it names comes along, as with libfoo.so and libfoo.so.1.
        link = os.readlink(source) if source.is_symlink() else ""
        named = wanted.get(Path(os.path.normpath(target.parent / link)))
        if named and named != source and named.samefile(source):
            target.symlink_to(link)
        else:
            shutil.copy(source, target)


def _matches(pattern: str, roots: Sequence[Path], where: str) -> list[tuple[Path, Path]]:
    """Each file, after its name in the package's folder."""
    parts = Path(pattern, "*" if pattern.endswith("**") else "").parts
    # A leading ** is a search. A later one keeps the folders that it matched.
    kept_from = parts.index("**") if "**" in parts[1:] and parts[0] != "**" else -1
    for root in roots:
        found: list[tuple[Path, Path]] = []
        for match in sorted(root.glob("/".join(parts))):
            name = Path(*match.relative_to(root).parts[kept_from:])
            below = sorted(match.rglob("*")) if kept_from < 0 else []
            for one in (match, *below):
                if one.is_file() and not _SCRATCH.search(f"/{one.relative_to(root)}"):
                    found.append((name / one.relative_to(match), one))
        if found:
            return found
    ending = Path(parts[-1].rstrip("*.")).suffix
    alike = {str(one.relative_to(root)) for root in roots for one in root.rglob(f"*{ending}*")}
    raise InputError(
        f"{where}: nothing matches {pattern!r}, in the build folder or the source",
        f"There are {console.some(sorted(alike), _MOST_SUGGESTED)}."
        if ending and alike
        else "Correct the glob, or have the library build that file.",
    )
