"""The source as patches have left it so far: a folder that is only read, and changes over it."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from depbuild.base.errors import InputError
from depbuild.patching import limits
from depbuild.patching.model import Changes, FileContent
from depbuild.patching.names import printable


@dataclass
class Overlay:
    root: Path  # with no link in it
    changes: dict[str, FileContent | None] = field(default_factory=dict)
    bytes_patched: int = 0

    def copy(self) -> "Overlay":
        return replace(self, changes=dict(self.changes))

    def changes_to(self, new: "Overlay") -> Changes:
        pairs = {path: (self.read(path), new.read(path)) for path in self.changes | new.changes}
        return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}

    def has(self, path: str) -> bool:
        if path in self.changes:
            return self.changes[path] is not None
        return os.path.islink(self.root / path) or os.path.isfile(self.root / path)

    def has_folder(self, path: str) -> bool:
        return os.path.isdir(self.root / path)

    def real_path(self, name: str) -> str:
        """The file's path with no link in it, so that whoever writes there stays in the tree."""
        folder = Path(os.path.realpath((self.root / name).parent))
        # realpath leaves a loop of links as it is.
        if not folder.is_relative_to(self.root) or any(
            map(os.path.islink, (folder, *folder.parents))
        ):
            raise InputError(
                f"{printable(name)} is behind a symbolic link that leads outside the source",
                "A patch can change only files inside the source.",
            )
        file = folder / PurePosixPath(name).name
        if os.path.islink(file):
            raise InputError(
                f"{printable(name)} is a symbolic link, to {printable(os.readlink(file))}",
                "Patch the file itself, if it is inside the source.",
            )
        return file.relative_to(self.root).as_posix()

    def read(self, path: str) -> FileContent | None:
        return self.changes[path] if path in self.changes else self.pristine(path)

    def pristine(self, path: str) -> FileContent | None:
        file = self.root / path
        if not file.is_file():
            return None
        status = file.stat()
        if status.st_size > limits.PATCHED_FILE_BYTES:
            raise InputError(
                f"{printable(path)} is over {limits.PATCHED_FILE_BYTES // limits.MIB} MiB,"
                " too large to patch",
                "Change it with a `prepare` command in the recipe.",
            )
        return FileContent(file.read_bytes(), bool(status.st_mode & stat.S_IXUSR))

    def write(self, path: str, content: FileContent) -> None:
        self.bytes_patched += len(content.data)
        if self.bytes_patched > limits.PATCHED_TOTAL_BYTES:
            raise InputError(
                f"the patched files come to over {limits.PATCHED_TOTAL_BYTES // limits.MIB} MiB",
                "Make changes of this size in the source itself.",
            )
        self.changes[path] = content

    def obstacles_to(self, paths: list[str]) -> Iterator[tuple[str, str]]:
        """Each of these paths at which no file can be, with the reason."""
        if not paths:
            return
        in_use = {os.path.dirname(path) for path, content in self.changes.items() if content}
        folders = in_use | {str(up) for folder in in_use for up in PurePosixPath(folder).parents}
        for path in paths:
            for parent in filter(self.has, map(str, PurePosixPath(path).parents)):
                yield path, f"{printable(parent)} is a file, not a folder"
            inside = (self.root / path).rglob("*") if self.has_folder(path) else ()
            if path in folders or any(self.has(str(x.relative_to(self.root))) for x in inside):
                yield path, "a folder has that name"
