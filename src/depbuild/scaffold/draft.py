"""Changes to a project: tried out first, then written all together or not at all."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from depbuild.base.errors import InputError, did_you_mean
from depbuild.base.files import write_users_file
from depbuild.base.urls import without_credentials
from depbuild.recipe.project import Project, RecipeFiles

Contents = Mapping[Path, bytes]


@dataclass(frozen=True)
class _Draft(RecipeFiles):
    """A recipe with no lock, whose files are read from `scratch` if they are there."""

    scratch: Path = field(kw_only=True)

    @property
    def shared(self) -> Path:
        return self._drafted(super().shared)

    @property
    def own(self) -> Path:
        return self._drafted(super().own)

    @property
    def lock(self) -> Path:
        return self.scratch / super().lock.name

    def shown(self, path: Path) -> str:
        return super().shown(self.folder / path.name if path.parent == self.scratch else path)

    def _drafted(self, path: Path) -> Path:
        return draft if (draft := self.scratch / path.name).exists() else path


@contextmanager
def drafted(files: RecipeFiles, contents: Contents) -> Iterator[RecipeFiles]:
    """The recipe as it would be with these contents, while the project stays as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        for path, content in contents.items():
            Path(scratch, path.name).write_bytes(content)
        yield _Draft(files.root, files.library, files.stem, files.variant, scratch=Path(scratch))


def create_all(contents: Contents) -> None:
    """Make new files and their folders. One that has appeared meanwhile is an error."""
    with ExitStack() as undo:
        for path, content in contents.items():
            for folder in reversed(path.parents):
                if not folder.exists():
                    undo.callback(_remove_if_empty, folder)
                    folder.mkdir()
            with path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(content)
        undo.pop_all()


def replace_all(contents: Contents) -> None:
    """Change files that exist, keeping their modes and any links to them."""
    with ExitStack() as undo:
        for path, content in contents.items():
            before = path.read_bytes()
            write_users_file(path, content)
            undo.callback(write_users_file, path, before)
        undo.pop_all()


def no_such_library(project: Project, library: str, fix: str) -> InputError:
    guess = did_you_mean(library, [files.library for files in project.recipes()])
    cause = f"recipes/ has no library {without_credentials(library)!r}"
    return InputError(cause, f"{guess} {fix}".strip())


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
