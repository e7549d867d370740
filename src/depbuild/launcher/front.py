"""What the build system calls as its compiler: it tidies the command and asks ccache."""

import marshal
import os

from depbuild import launcher
from depbuild.launcher import events, spawn
from depbuild.launcher.command import (
    Command,
    is_nvcc,
    is_rpath,
    option_value,
    relative,
    spelt_out,
    without_option,
)
from depbuild.launcher.events import Event
from depbuild.launcher.receipt import Receipt, split_off_receipt

# Where build systems try the compiler out. They read its messages, and want absolute paths there.
_PROBING_FOLDERS = ("/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/")
_MOST_LOOKUPS = 4
_ADDRESSING = {f"-f{no}{kind}" for no in ("", "no-") for kind in ("pic", "PIC", "pie", "PIE")}


def launch(site: str, compiler: str, host_compiler: str, words: list[str]) -> int:
    cwd = os.getcwd()
    is_nested = launcher.RUN in os.environ  # a compiler of ours has called another
    is_probe = any(name in f"{cwd}/".removeprefix(site) for name in _PROBING_FOLDERS)
    command = Command([compiler, *spelt_out(words, nvcc=is_nvcc(compiler))])
    if is_nested or is_probe or command.only_asks or not f"{cwd}/".startswith(f"{site}/"):
        os.execv(compiler, [compiler, *words])

    if not _may_run(command, site):
        spawn.write(2, b"depbuild: error: this command is refused\n")
        return 1
    run = os.urandom(8).hex()
    os.environ.update({launcher.SITE: site, launcher.RUN: run, "PWD": launcher.ANY_CWD})
    if _has_own_rpath(command.words, site):
        Event(events.OWN_RPATH, os.path.abspath(command.output or "")).note(site)
    if command.is_nvcc or command.sources or command.compiles:
        command = _tidied(command, site, host_compiler)
    else:  # a link, whose response file may be too long for a command line
        command = Command([compiler, *words])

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


def _may_run(command: Command, site: str) -> bool:
    """The build judges the flags that choose a GPU or a processor."""
    if not (command.is_nvcc or any(word.startswith("-m") for word in command.words)):
        return True
    from depbuild.launcher.asking import ask

    told = ask(f"{site}/{launcher.GATE_SOCKET}", (os.getcwd(), command.words))
    return not told or bool(marshal.loads(told))


def _has_own_rpath(words: list[str], site: str) -> bool:
    """The install prefix does not count, since it has one length everywhere."""
    return any(
        word.count(site) > word.count(f"{site}/prefix{launcher.PADDING}") and is_rpath(words, at)
        for at, word in enumerate(words)
        if site in word
    )


def _tidied(command: Command, site: str, host_compiler: str) -> Command:
    words = command.words
    if command.is_nvcc:
        words = [word for word in without_option(words, "-t") if word != "-MP"]
        chosen = option_value(words, "-ccbin")
        if not chosen or chosen.startswith(f"{site}/bin"):
            words = [words[0], "-ccbin", host_compiler, *without_option(words, "-ccbin")[1:]]
    if command.makes_one_object and not command.output:
        name = os.path.splitext(os.path.basename(command.sources[0]))[0] + ".o"
        folder = option_value(words, "-odir") or ""
        words = [*without_option(words, "-odir"), "-o", os.path.join(folder, name)]
    if launcher.NOT_PIC not in os.environ and not _is_pic(words):
        words = [*words, "-Xcompiler=-fPIC" if command.is_nvcc else "-fPIC"]
    up = os.path.relpath(site)
    places = {os.readlink(f"{site}/toolchain"): f"{up}/toolchain", site: up}
    if any(launcher.PADDING in word for word in words):
        prefix = os.readlink(f"{site}/{launcher.INSTALLED}")
        places = {prefix: f"{up}/{launcher.INSTALLED}", **places}
        words = [  # what `relative` leaves of it is text for the program, or an RPATH
            word
            if is_rpath(words, at) or word.endswith(".so")
            else word.replace(prefix, launcher.PLACEHOLDER)
            for at, word in enumerate(relative(words, places))
        ]
    return Command(relative(words, places))


def _is_pic(words: list[str]) -> bool:
    flags = " ".join(words).replace("=", " ").replace(",", " ").split()
    return next((flag for flag in reversed(flags) if flag in _ADDRESSING), "") in ("-fPIC", "-fpic")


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
