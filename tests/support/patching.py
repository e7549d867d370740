"""Small source trees, and the real tools that depbuild's patching is compared with."""

import os
import subprocess

from depbuild.patching.apply import apply_patches
from depbuild.patching.load import load_patch
from depbuild.patching.model import FileContent

VARIABLES = {
    "nv_sm": ["-sm75", "-sm80"],
    "cmake_archs": "75-real;80-real",
    "torch_archs": "7.5;8.0",
    "cuda": "13.0",
    "version": "1.2",
}
GNU_PATCH = ("patch", "-p1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "--reject-file=-")


def plain(data):
    return FileContent(data, executable=False)


def numbered(count):
    return b"".join(b"line %d\n" % number for number in range(1, count + 1))


def write_tree(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        content = plain(content) if isinstance(content, bytes) else content
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.data)
        (root / name).chmod(0o755 if content.executable else 0o644)
    return root


def read_tree(root):
    return {
        path.relative_to(root).as_posix(): FileContent(path.read_bytes(), os.access(path, os.X_OK))
        for path in root.rglob("*")
        if path.is_file() and ".git" not in path.parts
    }


def load(folder, content, name="fix.patch"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_patch(
        folder / name, name=name.removesuffix(".j2"), origin=name, variables=VARIABLES
    )


def patched(source, *patches):
    """The whole tree as it is after the patches."""
    files = read_tree(source) | apply_patches(source, patches)
    return {name: content for name, content in files.items() if content}


def run(command, cwd, stdin=b""):
    """Run git, diff or patch, untouched by the user's settings or an enclosing repository."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "TZ": "PST8"}
    env["GIT_CEILING_DIRECTORIES"] = str(cwd.parent)
    return subprocess.run(command, cwd=cwd, input=stdin, env=env, capture_output=True, check=False)


def git(cwd, *words):
    result = run(["git", "-c", "user.name=Zoë", "-c", "user.email=z@example.org", *words], cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout
