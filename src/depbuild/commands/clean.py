"""Removing what builds made in a work folder, and nothing else."""

from contextlib import suppress

from depbuild.base import console
from depbuild.base.files import remove
from depbuild.base.platforms import MACHINES
from depbuild.recipe.project import RecipeFiles
from depbuild.workspace.folder import Work
from depbuild.workspace.lock import work_lock
from depbuild.workspace.worktree import WorkTree


def clean_recipe(files: RecipeFiles, dryrun: bool) -> None:
    """The channel stays, since it holds releases, and so does a work tree with unsaved edits."""
    for work in (Work.of(files, trial, one) for one in MACHINES for trial in (False, True)):
        if not work.state("").is_dir():  # never built, or not ours
            continue
        with work_lock(work):
            tree = WorkTree(work)
            doomed = work.parts()
            if edits := tree.edits(tree.scan()):
                console.warn(f"keeping {work.src}: {console.some(edits)} may hold your edits")
                kept = (work.src, work.pristine, work.state(""))  # what `depbuild patch` needs
                doomed = [path for path in doomed if path not in kept]
                doomed += work.state("").glob("*.done")
            console.say(f"{'would clean' if dryrun else 'cleaning'} {files.shown(work.root)}")
            if not dryrun:
                for path in doomed:
                    remove(path)
                for folder in (work.sandboxes, work.root):
                    with suppress(OSError):  # it holds files of the user's
                        folder.rmdir()
