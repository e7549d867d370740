"""Sources from git: a revision to its commit, and a commit to its files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from depbuild.base.errors import BuildError, InputError, did_you_mean
from depbuild.base.files import using
from depbuild.sources import checked_tree, git_command
from depbuild.sources.checked_tree import TreeMember, refusal
from depbuild.sources.git_command import FetchError
from depbuild.sources.git_mirror import DamagedMirrorError, Mirror, blob

_FULL_COMMIT = re.compile(r"[0-9a-fA-F]{40}")
_NOT_IN_A_REF = re.compile(r"^[-+/]|[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|(\.lock|[./])$|^@?$")
_REMOTE_HEAD = "refs/depbuild/HEAD"


def resolve(url: str, rev: str | None, *, offline: bool = False) -> str:
    """The full commit of a branch, tag or commit; of the default branch if `rev` is None."""
    mirror, rev = Mirror(url), "HEAD" if rev is None else rev
    if _NOT_IN_A_REF.search(rev):
        raise InputError(
            f"source.rev: {rev!r} is not a branch, tag or commit", "Give one of those by its name."
        )
    with using(mirror.folder):
        return _resolve(mirror, rev, offline)


def _resolve(mirror: Mirror, rev: str, offline: bool) -> str:
    # Upstream can give any name but a full commit another meaning.
    if (offline or _FULL_COMMIT.fullmatch(rev)) and (commit := _look_up(mirror, rev)):
        return commit
    _fetch(mirror, rev, offline)
    if commit := _look_up(mirror, rev):
        return commit
    known = mirror.ask("for-each-ref", "--format=%(refname:strip=2)", "refs/heads", "refs/tags")
    fix = did_you_mean(rev.removeprefix("origin/"), (known or "").split())
    raise InputError(
        f"source.rev: {mirror} has no branch, tag or single commit {rev!r}",
        fix or "Check it with `git ls-remote`, or give a commit in full.",
    )


def tags(url: str) -> list[str]:
    """As upstream has them now. Nothing is fetched."""
    return re.findall(r"\trefs/tags/(.+)", git_command.list_tags(Mirror(url).url))


def fetched_tags(url: str) -> list[str]:
    mirror = Mirror(url)
    with using(mirror.folder):
        listed = mirror.ask("for-each-ref", "--format=%(refname:strip=2)", "refs/tags")
    return (listed or "").split()


def export(url: str, commit: str, into: Path, *, offline: bool = False) -> None:
    """Make the folder `into`, with the files of `commit` and its submodules as committed.

    Objects are read directly, since a checkout or `git archive` applies the user's autocrlf,
    filters and attributes.
    """
    if not _FULL_COMMIT.fullmatch(commit):
        raise InputError(f"{commit!r} is not a full commit", "Give its 40 digits.")
    top = Mirror(url)
    origin, repaired = f"{top} at {commit[:12]}", set()
    while True:
        try:
            with ExitStack() as readers:
                members = checked_tree.listed(_members(top, commit, "", offline, readers), origin)
                return checked_tree.write(members, into, origin)
        except DamagedMirrorError as error:
            if error.mirror in repaired or (offline and not error.mirror.is_local):
                raise
            repaired.add(error.mirror)
            error.mirror.update(anew=True)


def _look_up(mirror: Mirror, rev: str) -> str | None:
    """As in git, a tag wins over a branch, and both win over an abbreviated commit."""
    if rev == "HEAD":
        return mirror.commit_of(_REMOTE_HEAD)
    if rev.startswith("refs/") or _FULL_COMMIT.fullmatch(rev):
        return mirror.commit_of(rev)
    named = mirror.commit_of(f"refs/tags/{rev}") or mirror.commit_of(f"refs/heads/{rev}")
    return named or _abbreviated(mirror, rev)


def _abbreviated(mirror: Mirror, rev: str) -> str | None:
    """The mirror keeps commits that upstream has dropped, which a new copy would not know."""
    if not re.fullmatch(r"[0-9a-fA-F]{4,39}", rev):
        return None
    objects = (mirror.ask("rev-parse", f"--disambiguate={rev}") or "").split()
    commits = [
        commit
        for commit in set(map(mirror.commit_of, objects))
        if commit and mirror.ask("for-each-ref", f"--contains={commit}", "refs/heads", "refs/tags")
    ]
    return commits[0] if len(commits) == 1 else None


def _fetch(mirror: Mirror, rev: str, offline: bool) -> None:
    if offline and not mirror.is_local:
        raise BuildError(
            f"--offline: {rev} of {mirror} is not in the cache", "Run once without --offline."
        )
    try:
        if rev == "HEAD":
            mirror.update(f"+HEAD:{_REMOTE_HEAD}")
        elif rev.startswith("refs/") and not rev.startswith(("refs/heads/", "refs/tags/")):
            mirror.update(f"+{rev}:{rev}")
        else:
            mirror.update()
            if _FULL_COMMIT.fullmatch(rev) and not mirror.commit_of(rev):  # on no branch or tag
                mirror.update(f"+{rev}:refs/depbuild/commits/{rev}")
    except FetchError as error:
        if not error.no_such_ref:
            raise
        raise InputError(
            f"source.rev: {mirror} has no {rev}",
            "Check that it was pushed, or set source.rev to a branch, tag or commit that is there.",
        ) from None


def _members(
    mirror: Mirror, commit: str, prefix: str, offline: bool, readers: ExitStack
) -> Iterator[TreeMember]:
    readers.enter_context(using(mirror.folder))
    if not mirror.commit_of(commit):
        try:
            _fetch(mirror, commit, offline)
        except FetchError as error:
            error.cause += f", which is the submodule {prefix}" if prefix else ""
            raise
    reader = readers.enter_context(git_command.start(mirror.folder, "cat-file", "--batch"))
    submodules, gitmodules = {}, None
    for mode, name, size, path in _entries(mirror, commit):
        content = partial(blob, mirror, reader, name)
        if path == ".gitmodules":
            gitmodules = content
        if mode == "160000":
            submodules[path] = name
            yield TreeMember(prefix + path, "folder")
        elif not size.isdecimal():
            raise DamagedMirrorError(mirror)
        elif mode == "120000":
            target = b"".join(content()) if int(size) <= checked_tree.MAX_PATH else b""
            yield TreeMember(prefix + path, "link", target=os.fsdecode(target))
        else:
            extract = partial(_save, content)
            yield TreeMember(prefix + path, "file", int(size), mode == "100755", extract=extract)
    if submodules and gitmodules:
        for _ in gitmodules():  # so that damage is repaired, and not blamed on the file's author
            pass
        for path, url in _submodule_urls(mirror, commit).items():
            if path in submodules:
                inner = _submodule(mirror, url)
                yield from _members(inner, submodules[path], f"{prefix}{path}/", offline, readers)


def _save(content: Callable[[], Iterator[bytes]], top: Path, path: str) -> None:
    with (top / path).open("wb") as out:
        out.writelines(content())


def _entries(mirror: Mirror, commit: str) -> Iterator[tuple[str, str, str, str]]:
    """Mode, object, size and path, read as they come so that a limit can stop the listing."""
    with git_command.start(mirror.folder, "ls-tree", "-rzl", "--full-tree", commit) as git:
        assert git.stdout
        rest = b""
        while chunk := git.stdout.read(2**16):
            *records, rest = (rest + chunk).split(b"\0")
            for record in records:
                about, _, path = os.fsdecode(record).partition("\t")
                mode, _, name, size = about.split()
                yield mode, name, size, path
    if git.returncode:
        raise DamagedMirrorError(mirror)


def _submodule_urls(mirror: Mirror, commit: str) -> dict[str, str]:
    """By path. Like `git clone --recursive`, this leaves out those with `update = none`."""
    listing = mirror.ask("config", "--null", "--list", f"--blob={commit}:.gitmodules")
    if listing is None:
        raise refusal(f"{mirror} at {commit[:12]}", "git cannot read its .gitmodules")
    values = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    sections = [key.removesuffix(".path") for key in values if key.endswith(".path")]
    return {
        values[f"{section}.path"].rstrip("/"): values.get(f"{section}.url", "")
        for section in sections
        if values.get(f"{section}.update") != "none"
    }


def _submodule(parent: Mirror, url: str) -> Mirror:
    if url.startswith(("./", "../")):
        base = parent.url.rstrip("/")
        while url.startswith(("./", "../")):
            step, _, url = url.partition("/")
            if step == "..":  # the last step up from host:name leaves host:
                base = re.sub(r"/[^/]*$" if "/" in base else r"[^:]*$", "", base)
        url = base + url if base.endswith(":") else f"{base}/{url}"
    inner = Mirror(url)
    if inner.is_local and not parent.is_local:
        raise refusal(str(parent), f"its submodule {inner} names a folder of this machine")
    return inner
