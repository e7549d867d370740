"""Running a linker so that it tells which objects and archives' members it took.

observer.c sends every linker of a build here, whoever started it. A linker opens many an archive
from which it takes nothing, so only its map can tell.
"""

import os
import re

from depbuild.compiler import protocol, spawn
from depbuild.compiler.command import option_value, spelt_out
from depbuild.compiler.launcher.wrapper import handed_over
from depbuild.compiler.request import request
from depbuild.sandbox import layout, observation
from depbuild.sandbox.observation import READ, RELATIVE, WROTE, Note, names_of

_OWN_MAP = re.compile(r"-M|--?(Map(=.*)?|print-map|cref)")


def link(sandbox: str, linker: str, *arguments: str) -> int:
    env = {**os.environ, protocol.SANDBOX: sandbox}
    del env[observation.MUTED], env[observation.LINK_WITH]
    words = [os.path.join(".", linker), *arguments]
    spelt = spelt_out(words, ".", nvcc=False)
    # Relative, since a linker gives a meaning to any % in it.
    map_file = os.path.relpath(f"{os.path.realpath(sandbox)}/tmp/{os.urandom(8).hex()}.map")
    ran = spawn.run([*words, f"-Map={map_file}"], env)
    if os.path.exists(map_file):
        listing = spawn.content_of(map_file)
        os.unlink(map_file)
        outputs = list(filter(os.path.isfile, names_of(ran.notes, WROTE)))
        if not ran.status:
            request(sandbox, layout.LINKS_SOCKET, outputs, _taken(ran.notes, listing))
    if any(map(_OWN_MAP.fullmatch, spelt)):  # a linker writes only one
        ran = spawn.run(words, env)
    return handed_over(sandbox, ran, option_value(spelt, "-o"))


def _taken(notes: list[Note], listing: bytes) -> dict[str, list[str]]:
    """Every linker's map spells a file as it was opened, and a member as `archive(member)`."""
    taken, here = {}, os.getcwd() + RELATIVE
    for path in {*names_of(notes, READ)} - {*names_of(notes, WROTE)}:
        if not os.path.isfile(path):
            continue
        with open(path, "rb") as file:
            start = file.read(18)
        name = re.escape(os.fsencode(path.removeprefix(here)))
        whole_name = name + rb"(?<!\S" + name + rb")"  # in this order, it is searched quickly
        if start.startswith(b"!<arch>\n"):
            if members := {*re.findall(whole_name + rb"\((.+?)\)(?![^\s:])", listing)}:
                taken[path] = [member.decode(errors="replace") for member in members]
        elif start[:4] + start[16:] == b"\x7fELF\1\0" and re.search(name, listing):
            taken[path] = [""]
    return taken
