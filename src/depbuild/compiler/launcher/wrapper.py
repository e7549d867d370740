"""What the build system calls as its compiler: it judges, tidies and runs the command."""

import os
from collections.abc import Callable, MutableMapping
from contextlib import suppress

from depbuild.base import reproducible
from depbuild.compiler import events, protocol, spawn
from depbuild.compiler.command import Command, is_nvcc, spelt_out
from depbuild.compiler.events import Event
from depbuild.compiler.launcher import rewrite
from depbuild.compiler.request import request
from depbuild.sandbox import layout, observation

# Given a folder and a command: the words to run, or why none may.
Judge = Callable[[str, list[str]], list[str] | str]
# Where build systems try the compiler out. They read its messages, and want absolute paths there.
_PROBING_FOLDERS = ("/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/")
_CACHE_IS_OFF = "not-cached", "the compiler cache is off"


def launch(sandbox: str, compiler: str, host_compiler: str, *words: str) -> int:
    def judge(cwd: str, words: list[str]) -> list[str] | str:
        return request(sandbox, protocol.FLAG_CHECK_SOCKET, cwd, words) or words

    command = prepared(sandbox, host_compiler, [compiler, *words], os.getcwd(), os.environ, judge)
    if isinstance(command, list):
        os.execv(compiler, command)
    if isinstance(command, str):
        spawn.write(2, os.fsencode(f"depbuild: error: {command}\n"))
        return 1

    from depbuild.compiler.launcher.on_miss import compile_anywhere

    ran = compile_anywhere(command)
    status = handed_over(sandbox, ran, command.output)
    cause = "not-cached", command.why_not_cacheable
    if command.is_cacheable and not status:
        compiled = command.cwd, command.words, dict(os.environ), tuple(ran)
        cause = request(sandbox, protocol.CACHE_SOCKET, "keep", *compiled) or _CACHE_IS_OFF
    kind = events.FAILED if status else events.REMOTE if ran.is_remote else events.LOCAL
    for source in command.sources:
        Event(kind, os.path.abspath(source), ran.seconds, ran.steps_reused, cause).note(sandbox)
    if command.sources and not status:
        events.note_prefix(sandbox, command.cwd, command.words, command.output)
    if not (status or ran.is_reproducible):
        Event(events.NOT_REPRODUCIBLE, command.subject).note(sandbox)
    return status


def handed_over(sandbox: str, ran: spawn.Ran, output: str | None) -> int:
    """Print what a command said, and show the seal what it used. Returns its exit status."""
    spawn.write(1, ran.output)
    spawn.write(2, ran.errors)
    if refusal := request(sandbox, layout.SEAL_SOCKET, ran.notes):
        spawn.write(2, os.fsencode(f"depbuild: error: {refusal}\n"))
        if not ran.status and output:
            with suppress(FileNotFoundError):
                os.unlink(output)
        return ran.status or 1
    return ran.status


def prepared(
    sandbox: str,
    host_compiler: str,
    called: list[str],
    cwd: str,
    env: MutableMapping[str, str],
    judge: Judge,
) -> Command | list[str] | str:
    """The command for us to run, words that the compiler can have as they are, or a refusal.

    `env` becomes the compiler's. The build calls this too, to look the command up in its cache.
    """
    env.pop(observation.MUTED, None)
    if protocol.INSIDE in env:
        return called
    env[protocol.INSIDE] = "1"
    env.setdefault("TMPDIR", f"{sandbox}/tmp")  # SCons, for one, clears the environment
    if rocm := env.get(layout.REAL_ROCM):
        env["ROCM_PATH"] = rocm
        env.pop("HIP_PATH", None)
    compiler, *words = called
    if nvcc := is_nvcc(compiler):
        words = rewrite.with_nvccs_variables(words, env)
    command = Command([compiler, *spelt_out(words, cwd, nvcc=nvcc)], cwd)
    # GCC passes over a precompiled header whose flags differ from those of the compile.
    is_link = not (command.sources or command.compiles or ".gch" in (command.output or ""))
    is_probe = _is_probe(command, sandbox)
    if is_probe or command.compiles:  # Clang links a GPU's code as a part of the compile
        env.pop(observation.LINK_WITH, None)
    # A link keeps its response files, which may be too long for a command line.
    words = words if (is_link and not nvcc) or is_probe else command.words[1:]
    if protocol.SEARCH in env and command.has_work:
        words = rewrite.with_search_paths(words, sandbox, nvcc=nvcc)
    elif protocol.RUN_PATH in env:
        words = rewrite.with_locked_libraries(command, words, sandbox)
    if is_probe or not command.has_work:
        return [compiler, *words]

    # The build has the last word on flags that choose a GPU or a processor.
    judged = judge(cwd, [compiler, *words])
    if isinstance(judged, str) or command.only_asks:
        return judged
    env.update({protocol.SANDBOX: sandbox, "PWD": reproducible.ANY_CWD})
    if not command.compiles and rewrite.has_own_rpath([*command.words, *judged], sandbox):
        if any("CMakeFiles/" in word for word in command.words):  # it looks for that text later
            Event(events.OWN_RPATH, os.path.join(cwd, command.output or "")).note(sandbox)
        else:
            judged = rewrite.with_even_rpaths(judged, sandbox)
    command = Command(judged, cwd)
    if nvcc or not is_link:
        command = rewrite.tidied(command, sandbox, host_compiler, env)
    return command


def _is_probe(command: Command, sandbox: str) -> bool:
    return (
        any(name in f"{command.cwd}/".removeprefix(sandbox) for name in _PROBING_FOLDERS)
        or command.output == os.devnull
        or any(source.startswith("conftest.") for source in command.sources)
    )
