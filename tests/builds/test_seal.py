"""A build reaches only its sandbox, the lock and what the recipe allows."""

import ctypes
import errno
import json
import shutil
import struct
import subprocess
import sys

import pytest
from support.projects import NAME
from support.sandboxes import TestSandbox
from support.servers import free_port

from depbuild.sandbox.landlock import confines_files
from depbuild.sandbox.observation import RESOLVED, names_of, notes_in, observing

needs_landlock = pytest.mark.skipif(not confines_files(), reason="this kernel has no Landlock")
USES_VALUE = {"f.c": "#include <value.h>\nconst char *value = VALUE;\n"}
TEST = "cmake_minimum_required(VERSION 3.25)\nproject(test NONE)\nenable_testing()\n"


@pytest.fixture
def sdk(tmp_path):
    for folder in ("first", "last"):
        (tmp_path / "sdk" / folder).mkdir(parents=True)
    (tmp_path / "sdk/last/value.h").write_text('#define VALUE "old value"\n')
    return tmp_path / "sdk"


def using(sdk):
    return f"target_include_directories(tiny PRIVATE {sdk}/first {sdk}/last)\n"


def running(script):
    return f"execute_process(COMMAND sh -c [[{script}]] COMMAND_ERROR_IS_FATAL ANY)\n"


def without_landlock():
    """From now on its three system calls fail, as they do on an old kernel."""
    load_number, at_least, give, allow, fail = 0x20, 0x35, 0x06, 0x7FFF0000, 0x50000 | errno.ENOSYS
    program = [(load_number, 0, 0, 0), (at_least, 0, 2, 444), (at_least, 1, 0, 447)]
    program += [(give, 0, 0, fail), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in program))
    prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(38, number(1), number(0), number(0), number(0)) == 0
    assert prctl(22, number(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0


def test_cmake_is_told_the_real_paths_that_it_would_be_without_the_observer(tmp_path, locked):
    sandbox = TestSandbox(tmp_path / "sandbox", locked("13.0"), None, {"a/b/file": ""})
    sandbox.write("odd (deleted)", "")
    links = {"near": "a/b", "far": "/usr/bin", "loop": "loop", "dead": "gone", "chain": "near"}
    for name, target in links.items():
        (sandbox.src / name).symlink_to(target)
    names = [*links, "near/file", "chain/../b", "a/b/file/x", "gone/x", "odd (deleted)", "."]
    lines = (f'file(REAL_PATH "${{top}}/{name}" real)\nmessage("${{real}}")\n' for name in names)
    sandbox.write("ask.cmake", "cmake_policy(SET CMP0152 NEW)\n" + "".join(lines))
    (log := tmp_path / "log").touch()
    command = ["cmake", "-Wno-dev", "-Dtop={src}", "-P", "{src}/ask.cmake"]
    observed = sandbox.call(*command, **observing(str(sandbox.sandbox.root), str(log), {}))
    assert (observed.returncode, observed.stderr) == (0, sandbox.call(*command).stderr)
    assert f"{sandbox.src}/a/b/file\n" in observed.stderr
    assert f"{sandbox.src}/near/file" in names_of(notes_in(log.read_bytes(), 0), RESOLVED)


@needs_landlock
def test_no_step_reads_or_writes_elsewhere(project, toolchain, tmp_path):
    (secret := tmp_path / "secret").write_text("private word")
    tries = f"cat {secret} {project.root}/recipes/tiny/recipe.toml; touch {tmp_path}/litter"
    tries += f"; touch {toolchain('13.0')}/litter"
    tries += "; cat /proc/*/environ 2>&- | grep -ao 'KEY=.*word'; true"
    project.env["A_KEY"] = "private word"
    at_install = f"install(CODE [=[{running(tries)}]=])\n"
    at_compile = f'add_custom_target(tries ALL sh -c "{tries}" VERBATIM)\n'
    project.add_small(running(tries) + at_install + at_compile)
    project.write("recipes/tiny/test/CMakeLists.txt", f"{TEST}{running(tries)}add_test(t true)\n")
    project.set({"prepare": [["sh", "-c", tries]], "test": "test"})
    built = project.build()
    for step, times in {"patch": 1, "compile": 3, "test": 1}.items():
        log = (project.work / f"logs/{step}.log").read_text()
        assert log.count(": Permission denied") == 4 * times
        assert "private word" not in log
    assert not (tmp_path / "litter").exists()
    assert len(built["warnings"]) == 3
    assert all(str(secret) in one and f"{tmp_path}/litter" in one for one in built["warnings"])


@needs_landlock
def test_a_program_cannot_read_our_variables_through_the_thread_that_started_it():
    code = """if True:
        import os, subprocess, threading
        from depbuild.sandbox import landlock
        def start():
            landlock.restrict(landlock.ruleset(["/"], [], None))
            ours = f"/proc/{os.getpid()}/task/{threading.get_native_id()}/environ"
            subprocess.run(["cat", ours], env={"PATH": os.defpath})
        threading.Thread(target=start).start()
    """
    done = subprocess.run([sys.executable, "-c", code], env={"KEY": "word"}, capture_output=True)
    assert not done.stdout and b"Permission denied" in done.stderr


@needs_landlock
def test_another_toolkit_cannot_run_and_the_refusal_names_the_key(project, toolchain):
    nvcc = toolchain("12.6") / "bin/nvcc"
    project.add_small(running(f"{nvcc} --version"))
    error = project.build(status=1)["error"]
    assert f"The build may not read or run {nvcc}." in error
    assert "build.reads" in error
    searches = f"ls {nvcc.parent}; ln {nvcc} linked; PATH={nvcc.parent} /usr/bin/env ptxas"
    project.add_small(running(searches))
    named = f"{nvcc.parent}, {nvcc}, {nvcc.parent}/ptxas"
    assert f"The build may not read or run {named}." in project.build(status=1)["error"]


def test_an_outside_header_is_refused_until_it_is_allowed_and_is_then_an_input(project, sdk):
    project.add_small(using(sdk), USES_VALUE, sources="f.c")
    refused = f"a compiler or linker needs {sdk}/last/value.h, from outside the source and the lock"
    assert project.build(status=1)["error"].startswith(refused)

    project.set({"build.reads": [str(sdk)]})
    assert b"old value" in project.files(project.build())["lib/libtiny.so"]
    shutil.rmtree(project.work)
    assert project.build()["compiled"]["local"] == 0  # so what follows holds for cached objects
    (sdk / "last/unrelated.h").write_text("")
    assert project.build()["status"] == "up-to-date"
    for name in ("last", "first"):
        (sdk / name / "value.h").write_text(f'#define VALUE "{name} value"\n')
        built = project.build()
        reason = f"a file outside the source changed: {sdk}/{name}/value.h"
        assert built["steps"][0]["reasons"] == [reason]
        assert f"{name} value".encode() in project.files(built)["lib/libtiny.so"]

    project.set({"build.reads": None})
    assert "build.reads" in project.build(status=1)["error"]
    project.set({"build.reads": [f"{sdk}/typo"]})
    assert f"build.reads: there is no {sdk}/typo" in project.build(status=2)["error"]


COPIES = {
    "plainly": "cp {0}/value.h .",
    "with no environment": "env -i /bin/cp {0}/value.h .",
    "unobserved": "LD_PRELOAD= cp {0}/value.h .",
    "by its real path": "cp $(cd {0} && pwd -P)/value.h .",
    "through a link that is then removed": "ln -s {0} link; cp link/value.h .; rm link",
}


@pytest.mark.parametrize("how", COPIES)
def test_what_any_program_reads_in_an_allowed_folder_is_an_input(project, sdk, how):
    def prepared():
        project.add_doit().doit(f"{NAME}:patch")
        return (project.work / "patched/value.h").read_text()

    (sdk / "current").symlink_to("last")
    (sdk / "loop").symlink_to(".")
    (sdk / "first/value.h").write_text("first")
    copy = ["bash", "-c", COPIES[how].format(sdk / "current") + "; date +%N > stamp"]
    project.set({"prepare": [copy], "build.reads": str(sdk)})
    assert "old value" in prepared()
    stamp = (project.work / "patched/stamp").read_text()
    assert prepared() and (project.work / "patched/stamp").read_text() == stamp
    (sdk / "last/value.h").write_text("edited")
    assert prepared() == "edited"
    (sdk / "current").unlink()
    (sdk / "current").symlink_to("first")
    assert prepared() == "first"


ODD_PROGRAM = """\
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
void *reads(void *stream) { return (void *)(long)fgetc(stream); }
int main(void) {
  int ends[2];
  pthread_t thread;
  pipe(ends);
  pthread_create(&thread, 0, reads, fdopen(ends[0], "r"));
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20});
  while (open("/dev/null", O_RDONLY) > 0) usleep(5000);
}
"""


def test_ordinary_programs_run_as_they_do_without_the_seal(project):
    """This one runs out of descriptors, and ends while a thread of it is reading."""
    script = "cc -pthread odd.c -o odd && timeout 20 ./odd && cpp -P odd.c > text && ldd ./odd"
    project.add_small(running(f"cd src; bash -c '{script}'"), {"odd.c": ODD_PROGRAM})
    assert project.build()["warnings"] == []


@pytest.mark.parametrize("linker", ["cc -shared -nostdlib", "ld -shared"])
def test_the_machines_libraries_cannot_be_linked_although_programs_load_them(project, linker):
    listed = subprocess.run(["ldd", "/bin/sh"], capture_output=True, text=True).stdout.split()
    (library,) = (word for word in listed if word.endswith("/libc.so.6"))
    project.add_small(running(f"{linker} {library} -o made.so || true"))
    error = project.build(status=1)["error"]
    assert error.startswith("a compiler or linker needs /") and "libc" in error.splitlines()[0]


@pytest.mark.parametrize("relative", ["", "-r"])
def test_what_was_used_through_a_link_counts_after_the_link_is_gone(project, sdk, relative):
    script = "cd build"
    for folder in ("first", "last"):
        script += f"; ln -s {relative} {sdk}/{folder} link"
        script += f"; cc -Ilink -I{sdk}/last -c ../src/f.c -o {folder}.o; rm link"
    project.add_small(running(script), USES_VALUE)
    project.set({"build.reads": [str(sdk)]})
    project.build()
    assert project.build()["steps"] == []
    (sdk / "first/value.h").write_text('#define VALUE "new value"\n')
    assert project.build()["steps"][0]["name"] == "compile"


def test_a_lost_link_that_cannot_have_led_outside_adds_no_input(project, sdk):
    script = f"cd build; ln -s /bin/sh ../src .; cc -I{sdk}/last -c src/f.c; rm sh src"
    project.add_small(running(script), USES_VALUE)
    project.set({"build.reads": [str(sdk)]})
    project.build()
    (sdk / "unused.h").touch()
    assert project.build()["steps"] == []


NEW_HEADER = "echo '#define VALUE 0' > first/value.h"
LOST_LINKS = {
    "moved": ("ln -s {sdk}/first link", "mv link other", NEW_HEADER),
    "to a link": ("ln -s `realpath --relative-to=. {sdk}`/now link", "rm link", "ln -sfn last now"),
    "with a link below": ("ln -s {sdk}/top link", "rm link", NEW_HEADER),
    "to a kept one": ("mkdir s; ln -s {sdk}/first s/inner; ln -s s link", "rm link", NEW_HEADER),
    "and up again": ("ln -s {sdk}/last side", "rm side", NEW_HEADER),
}


@pytest.mark.parametrize("case", LOST_LINKS)
def test_all_that_a_lost_link_may_have_led_to_counts(project, sdk, case):
    make, lose, change = LOST_LINKS[case]
    (sdk / "top").mkdir()
    for name, target in {"now": "first", "top/inner": "../first", "first/dead": "gone"}.items():
        (sdk / name).symlink_to(target)
    compile = f"cc -Ilink -Ilink/inner -Iside/../first -I{sdk}/last -c ../src/f.c"
    project.add_small(running(f"cd build; {make.format(sdk=sdk)}; {compile}; {lose}"), USES_VALUE)
    project.set({"build.reads": [str(sdk)]})
    project.build()
    assert project.build()["steps"] == []
    subprocess.run(change, shell=True, cwd=sdk, check=True)
    assert project.build()["steps"][0]["name"] == "compile"


def test_a_link_that_is_turned_to_the_outside_is_refused(project, sdk):
    script = "cd build; mkdir own; echo '#define VALUE 0' > own/value.h"
    for folder in ("own", f"{sdk}/last"):
        script += f"; ln -sfn {folder} link; cc -Ilink -c ../src/f.c || true"
    project.add_small(running(script), USES_VALUE)
    error = project.build(status=1, preexec_fn=without_landlock)["error"]
    assert f"needs {sdk}/last/value.h, from outside" in error


def test_a_link_cannot_bring_an_outside_file_into_the_package(project, sdk):
    project.add_small(running(f"ln -s {sdk}/last/value.h build/linked.h"))
    project.set({"install": {"include": ["linked.h"]}})
    assert project.build(status=1)["error"].startswith(f"linked.h is a link to {sdk}/last/value.h")


def test_without_landlock_downloads_and_headers_are_still_refused(project, sdk):
    def build(status):
        return project.build(status=status, preexec_fn=without_landlock)

    url = f"http://127.0.0.1:{free_port()}/x"
    project.add_small(using(sdk), USES_VALUE, sources="f.c")
    project.set({"prepare": [["true"]], "build.reads": [str(sdk)]})
    built = build(0)
    (warning,) = built["warnings"]
    assert "lacks Landlock for files and network" in warning
    record = json.loads(project.files(built)["info/depbuild.json"])
    assert record["not_enforced"] == ["files", "network"]

    project.set({"build.reads": None})  # the object is in the cache
    assert f"needs {sdk}/last/value.h, from outside" in build(1)["error"]
    project.append("tiny/CMakeLists.txt", f"file(DOWNLOAD {url} x)")
    assert f"may not download by itself: {url}" in build(1)["error"]


def test_cmake_searches_an_allowed_folder_and_temporary_files_work(project, sdk):
    (sdk / "last").rename(sdk / "include")
    finds = "find_path(found value.h REQUIRED)\ntarget_include_directories(tiny PRIVATE ${found})\n"
    temporary = "python -c 'import ctypes; assert ctypes.CDLL(None).tmpfile()'"
    project.add_small(finds + running(temporary), USES_VALUE, sources="f.c")
    project.set({"build.reads": [str(sdk)]})
    assert b"old value" in project.files(project.build())["lib/libtiny.so"]


def test_a_shell_reaches_any_file_but_its_compilers_do_not(project, sdk):
    project.add_small(files=USES_VALUE)
    script = f"cp {sdk}/last/value.h {sdk}/copy && cc -I{sdk}/last -c ../src/f.c"
    done = project.run("shell", NAME, "--", "sh", "-c", script, status=1)
    assert (sdk / "copy").exists()
    assert f"needs {sdk}/last/value.h, from outside" in done.stderr
