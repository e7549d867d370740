"""What the build system calls as its compiler: it tidies the command and asks ccache."""

import marshal
import os

from depbuild import launcher
from depbuild.launcher import events, rewrite, spawn
from depbuild.launcher.command import Command, is_nvcc, spelt_out, without_option
from depbuild.launcher.events import Event
from depbuild.launcher.receipt import Receipt, split_off_receipt

# Where build systems try the compiler out. They read its messages, and want absolute paths there.
_PROBING_FOLDERS = ("/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/")
_MOST_LOOKUPS = 4


def launch(site: str, compiler: str, host_compiler: str, words: list[str]) -> int:
    if launcher.RUN in os.environ:  # a compiler of ours has called another
        os.execv(compiler, [compiler, *words])
    run, nvcc = os.urandom(8).hex(), is_nvcc(compiler)
    os.environ[launcher.RUN] = run
    if nvcc:
        words = rewrite.with_nvccs_variables(words)
    command = Command([compiler, *spelt_out(words, nvcc=nvcc)])
    # GCC passes over a precompiled header whose flags differ from those of the compile.
    is_link = not (command.sources or command.compiles or ".gch" in (command.output or ""))
    # A link keeps its response files, which may be too long for a command line.
    words = words if (is_link and not nvcc) or _is_probe(command, site) else command.words[1:]
    if launcher.SEARCH in os.environ and command.has_work:
        words = rewrite.with_search_paths(words, site, nvcc=nvcc)
    if _is_probe(command, site) or not command.has_work:
        os.execv(compiler, [compiler, *words])

    if isinstance(judged := _judged([compiler, *words], site), str):
        spawn.write(2, os.fsencode(f"depbuild: error: {judged}\n"))
        return 1
    if command.only_asks:
        os.execv(compiler, judged)
    os.environ.update({launcher.SITE: site, "PWD": launcher.ANY_CWD})
    if rewrite.has_own_rpath([*command.words, *judged], site):
        if any("CMakeFiles/" in word for word in command.words):  # it looks for that text later
            Event(events.OWN_RPATH, os.path.abspath(command.output or "")).note(site)
        else:
            judged = rewrite.with_even_rpaths(judged, site)
    command = Command(judged)
    if nvcc or not is_link:
        command = rewrite.tidied(command, site, host_compiler)

    status, receipt = _compile(command, site)
    for source in command.sources if status else ():
        Event(events.FAILED, os.path.abspath(source)).note(site)
    if status == 0 and receipt:
        kind = events.REMOTE if receipt.is_remote else events.LOCAL
        kind, reused = (kind, receipt.steps_reused) if receipt.run == run else (events.CACHED, 0)
        for source in command.sources:
            Event(kind, os.path.abspath(source), receipt.seconds, reused).note(site)
        if not receipt.is_reproducible:
            named = command.sources[0] if command.sources else command.output or ""
            Event(events.NOT_REPRODUCIBLE, os.path.abspath(named)).note(site)
    return status


def _is_probe(command: Command, site: str) -> bool:
    cwd = f"{os.getcwd()}/"
    return (
        not cwd.startswith(f"{site}/")
        or any(name in cwd.removeprefix(site) for name in _PROBING_FOLDERS)
        or command.output == os.devnull
        or any(source.startswith(("conftest.", f"{site}/tmp/")) for source in command.sources)
    )


def _judged(words: list[str], site: str) -> list[str] | str:
    """The build has the last word on flags that choose a GPU or a processor. Text is a refusal."""
    if not (is_nvcc(words[0]) or any(word.startswith("-m") for word in words)):
        return words
    from depbuild.launcher.asking import ask

    told = ask(f"{site}/{launcher.GATE_SOCKET}", (os.getcwd(), words))
    return marshal.loads(told) if told else words


def _compile(command: Command, site: str) -> tuple[int, Receipt | None]:
    if not command.makes_one_object or not command.output or os.path.isabs(command.output):
        return _without_ccache(command)
    # ccache and the witness need the list of headers, whether or not the build asked for one.
    output, ours = command.output, None
    if "-MD" not in command.words:
        ours = f"{output}.depbuild.d"
        command = Command([*without_option(command.words, "-MF"), "-MD", "-MF", ours])
    elif not command.depfile:
        command = Command([*command.words, "-MF", f"{os.path.splitext(output)[0]}.d"])
    try:
        return _through_ccache(command, site) or _without_ccache(command)
    finally:
        if ours and os.path.exists(ours):
            os.unlink(ours)


def _through_ccache(command: Command, site: str) -> tuple[int, Receipt | None] | None:
    """None if ccache has no object that can be believed, and never will."""
    # ccache knows which other files GCC writes, but not which nvcc has it write.
    is_beyond_ccache = command.is_nvcc and (command.writes_more or "-optf" in command.words)
    if (
        launcher.CCACHE_CONFIG not in os.environ
        or is_beyond_ccache
        or command.is_for_this_processor
    ):
        return None
    cwd = os.getcwd()
    env = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
    env["CCACHE_CONFIGPATH"] = env[launcher.CCACHE_CONFIG]
    env["PATH"] = f"{site}/bin:{env.get('PATH', os.defpath)}"
    # ccache's own key leaves out the object's name and prefix maps, which get into the object.
    key: list[object] = [launcher.LAUNCHER_FORMAT, env.get(launcher.TOOLS)]
    key += [cwd.removeprefix(site), command.output, *map(env.get, launcher.MORE_WORDS)]
    key += [word for word in command.words if "prefix-map=" in word]
    if files := command.files_named():
        key.append(_digest([spawn.content_of(file) for file in files]))

    for _ in range(_MOST_LOOKUPS):
        env["CCACHE_COMPILERCHECK"] = f"string:{key!a}"
        status, output = spawn.run([f"{site}/toolchain/bin/ccache", *command.words], env)
        output, receipt = split_off_receipt(output)
        if not status and not (receipt and receipt.run == env[launcher.RUN]):
            if not receipt or not receipt.witness:
                return None
            answer = receipt.witness.answer_now(site, cwd, env)
            if answer != receipt.witness.answer:
                key.append(_digest(answer))  # so each answer gets an entry of its own
                continue
        spawn.write(1, output)
        return status, receipt
    return None


def _without_ccache(command: Command) -> tuple[int, Receipt | None]:
    from depbuild.launcher.on_miss import compile_anywhere

    return compile_anywhere(command)


def _digest(value: object) -> str:
    from hashlib import sha256

    return sha256(ascii(value).encode()).hexdigest()
