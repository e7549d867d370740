"""Drawn commands and edits: through the launcher and its cache, each gives what the plain compiler
gives.
"""

import random
import re

import pytest
from support.sandboxes import TestSandbox

FOLDERS = ("a", "b", "c d")
HEADERS = ("one.h", "sub/two.h", "asked.h")
SOURCE = """\
#define TEXT(x) #x
#define NAME(x) TEXT(x)
#include "one.h"
#include NAME(sub/two.h)
#if __has_include(<asked.h>)
#include <asked.h>
#endif
const char *word = "MARK_" NAME(WORD);
asm(".incbin \\"../src/data\\"");
"""


def edit(draw, sandbox):
    name, mark = f"{draw.choice(FOLDERS)}/{draw.choice(HEADERS)}", draw.choice("XYZ")
    if (action := draw.random()) < 0.25:
        sandbox.write(draw.choice(["data", "flags"]), f"-DWORD=MARK_{mark}\n")
    elif action < 0.5 and not name.startswith(FOLDERS[-1]):
        (sandbox.src / name).unlink(missing_ok=True)
    else:
        sandbox.write(name, header(name, mark))


def header(name, mark):
    symbol = re.sub(r"\W", "", name)
    return f'#pragma once\nconst char *{symbol} = "MARK_{symbol}{mark}";\n'


def command(draw, compiler):
    def for_host(flag):
        return [f"-Xcompiler={flag}" if compiler == "nvcc" else flag]

    options = [["-O2"], ["-MD"], ["-MMD"], ["-DWORD=MARK_flag"], ["-include", "one.h"]]
    options += map(for_host, ("-MMD", "@../src/flags", "-fstack-usage", "-iquote../src/b"))
    words = [word for option in draw.sample(options, 3) for word in option]
    for folder in draw.sample(FOLDERS, len(FOLDERS)):
        words += [draw.choice(["-I", "-isystem"]), f"../src/{folder}"]
    variables = draw.choice([{}, {"CPATH": "../src/b"}, {"NVCC_PREPEND_FLAGS": "-I../src/a"}])
    source = "../src/f.cu" if compiler == "nvcc" else "../src/f.c"
    return [compiler, *words, *for_host("-fPIC"), "-c", source, "-o", "out.o"], variables


def outcome(sandbox, done):
    """nvcc names its module after the source's real path, so only GCC's bytes can be compared."""
    files = {path.name: path.read_bytes() for path in sandbox.cwd.iterdir()}
    for name in files:
        (sandbox.cwd / name).unlink()
    made = files.get("out.o", b"")
    told = sorted(re.findall(rb"MARK_\w+", made)) if "nvcc" in done.args[0] else made
    return done.returncode, sorted(files), told


@pytest.mark.parametrize(
    ("compiler", "seed", "rounds"),
    [
        ("gcc", 1, 60),
        ("nvcc", 2, 6),
        pytest.param("gcc", 3, 600, marks=pytest.mark.slow),
        pytest.param("nvcc", 4, 60, marks=pytest.mark.slow),
    ],
)
def test_drawn_commands_and_edits_give_what_the_plain_compiler_gives(
    tmp_path, locked, compiler, seed, rounds
):
    files = {f"{FOLDERS[-1]}/{name}": header(name, "") for name in HEADERS[:2]}
    files |= {"f.c": SOURCE, "f.cu": SOURCE, "data": "", "flags": ""}
    sandbox = TestSandbox(tmp_path / "sandbox", locked("13.0"), tmp_path / "cache", files)
    draw = random.Random(seed)
    commands = [command(draw, compiler) for _ in range(1 + rounds // 12)]
    for number in range(rounds):
        if number % 3:
            edit(draw, sandbox)
        words, variables = draw.choice(commands)
        ours = outcome(sandbox, sandbox.call(*words, **variables))
        assert ours == outcome(sandbox, sandbox.plainly(*words, **variables)), (
            number,
            words,
            variables,
        )
    assert {event.kind for event in sandbox.events} == {"local", "cached"}
