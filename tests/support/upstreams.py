"""Upstream projects on a loopback server: git repositories, folders of archives and an index.

with Upstreams(tmp_path / "served") as upstreams:
    project.set({"source": upstreams.tag("lib", "1.0", {"LICENSE": ""})})
    upstreams.tag("lib", "1.1", {"a.cu": "..."})
    project.env |= upstreams.env
    project.run("outdated")
"""

import os
import subprocess
import zipfile

from support.http_server import Server
from support.scaffolding import sha256, tarball

FILES = {"LICENSE": ""}
# What `toolchain = "pypi"` always locks.
TOOLKIT_PARTS = [
    "nvvm",
    "cuda-nvcc",
    "cuda-cuobjdump",
    "cuda-runtime",
    "cuda-crt",
    "cuda-cccl",
    "cuda-culibos",
]


class Upstreams(Server):
    """`tag`, `archive` and `sdist` each make a release, and return a recipe's [source] for it."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder)

    @property
    def env(self):
        """With these, pip's only index is ours. depbuild takes an empty variable for unset."""
        theirs = dict.fromkeys((name for name in os.environ if name.startswith("PIP_")), "")
        ours = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": self.url("/simple")}
        return theirs | ours | dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1")

    def tag(self, repository, version, files=FILES, *, tag="v{{ version }}"):
        """Commit these files over the last release's. `repository` may be `owner/name`."""
        if not (work := self.folder / f"{repository}.work").exists():
            work.mkdir(parents=True)
            self.git(repository, "init", "-q", "-b", "main", "--template=")
            work.with_suffix(".git").symlink_to(work / ".git")
        for name, text in files.items():
            self.put(f"{repository}.work/{name}", text.encode())
        self.git(repository, "add", "--all")
        self.git(repository, "commit", "-q", "--allow-empty", "-m", version)
        self.more_tags(repository, tag.replace("{{ version }}", version))
        return {"git": self.url(f"/{repository}.git"), "rev": tag}

    def more_tags(self, repository, *tags):
        """On the last commit."""
        lines = "".join(f"create refs/tags/{tag} HEAD\n" for tag in tags)
        self.git(repository, "update-ref", "--stdin", given=lines)
        self.git(repository, "update-server-info")

    def git(self, repository, *words, given=""):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *words]
        folder = self.folder / f"{repository}.work"
        return subprocess.check_output(command, cwd=folder, env=env, input=given, text=True).strip()

    def archive(self, path, version, files=FILES):
        """`path` is such as `lib/lib-{{ version }}.tar.gz`. The server lists its folders."""
        content = tarball({"VERSION": version, **files})
        self.put(path.replace("{{ version }}", version), content)
        return {"url": self.url(f"/{path}"), "sha256": sha256(content)}

    def sdist(self, project, version, files=FILES, *, yanked=False):
        content = tarball({"VERSION": version, **files})
        self._list(project, self.put(f"files/{project}-{version}.tar.gz", content), yanked)
        return {"pypi": project, "sha256": sha256(content)}

    def wheel(self, project, version, *, yanked=False):
        """An empty one."""
        stem = f"{project.replace('-', '_')}-{version}"
        metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n"
        with zipfile.ZipFile(file := self.put(f"files/{stem}-py3-none-any.whl", b""), "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        self._list(project, file, yanked)

    def toolkit(self, version):
        """Stand-ins for NVIDIA's wheels, which `depbuild new` can lock and nothing can use."""
        for project in ("cuda-toolkit", *(f"nvidia-{part}" for part in TOOLKIT_PARTS)):
            self.wheel(project, version)

    def put(self, path, content):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file

    def _list(self, project, file, yanked):
        page = self.folder / f"simple/{project}/index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        link = f"/files/{file.name}#sha256={sha256(file.read_bytes())}"
        with page.open("a") as links:
            links.write(f'<a href="{link}"{" data-yanked" * yanked}>{file.name}</a>\n')
