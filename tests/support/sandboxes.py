"""A compile step's sandbox, whose compilers are called as a build system calls them."""

import subprocess
from contextlib import ExitStack

from depbuild.base import settings
from depbuild.compiler.cache.service import all_cached, steps_cached
from depbuild.compiler.cache.settings import CompilerCache
from depbuild.compiler.cache.store import Store
from depbuild.compiler.events import read_events
from depbuild.compiler.launcher.scripts import make_with_launcher
from depbuild.sandbox.folder import Sandbox
from depbuild.toolchain.model import PackageSources, Toolchain

served = ExitStack()  # closed after each test


def gencode(*targets):
    return [f"--generate-code=arch=compute_{target},code=sm_{target}" for target in targets]


def steps_in(cache):
    """For each step of nvcc that a cache holds, the files that it wrote."""
    store = Store(CompilerCache(cache))
    entries = (store.get("targets", e.parent.name + e.name) for e in cache.glob("targets/*/*"))
    return [entry[0] for entry in entries if isinstance(entry, tuple)]  # the others list manifests


class TestSandbox:
    __test__ = False

    def __init__(self, root, locked, cache, files=(), objects=True, identity="one", records=None):
        """`cache` is the compiler cache's folder, or None. Without `objects`, only of targets."""
        self.sandbox = Sandbox(root, Toolchain(locked, settings.host_platform(), identity), 10**9)
        make_with_launcher(self.sandbox, PackageSources())
        self.src, self.cwd = self.sandbox.src, self.sandbox.build
        if objects:
            served.enter_context(
                all_cached(
                    self.sandbox, CompilerCache(cache), lambda _, w: w, lambda _: None, records
                )
            )
        else:
            served.enter_context(steps_cached(self.sandbox, CompilerCache(cache)))
        # nvcc takes a third less time over the headers of this standard.
        self.env = self.sandbox.environment() | {"NVCC_PREPEND_FLAGS": "-std=c++14"}
        for name, text in dict(files).items():
            self.write(name, text)

    def write(self, name, text):
        """Below src/."""
        (self.src / name).parent.mkdir(parents=True, exist_ok=True)
        (self.src / name).write_text(text)

    def call(self, *words, cwd=None, **variables):
        """{src} and {build} in a word stand for those folders' absolute paths."""
        words = [str(word).format(src=self.src, build=self.cwd) for word in words]
        env = self.env | variables
        return subprocess.run(words, cwd=cwd or self.cwd, env=env, capture_output=True, text=True)

    def make(self, *words, output="out.o", **variables):
        """The output's bytes."""
        done = self.call(*words, "-o", output, **variables)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        return (self.cwd / output).read_bytes()

    def plainly(self, compiler, *words, **variables):
        """The real `nvcc`, `gcc` or `g++`, with no launcher."""
        real = f"../toolchain/bin/x86_64-conda-linux-gnu-{compiler.replace('nvcc', 'g++')}"
        start = ["../toolchain/bin/nvcc", f"-ccbin={real}"] if compiler == "nvcc" else [real]
        return self.call(*start, *words, **variables)

    @property
    def events(self):
        return read_events(str(self.sandbox.root))
