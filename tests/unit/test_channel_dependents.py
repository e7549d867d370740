"""`publish` refuses what would leave a package of the channel unable to load."""

import cProfile
import struct
from unittest import mock

import pytest
from support.channels import MadeUp

from depbuild.base.errors import BuildError
from depbuild.channel import dependents, libraries
from depbuild.channel.channel import Channel
from depbuild.channel.index import Index
from depbuild.conda import installer

ONE, TWO = "libbase.so.1", "libbase.so.2"


def keys(has=(), needs=()):
    return {"depbuild_libraries": sorted(has), "depbuild_needed": sorted([*needs, "libc.so.6"])}


def binary(needed):
    """An ELF file that has nothing but a dynamic section."""
    strings = b"\0.dynamic\0" + needed.encode() + b"\0"
    dynamic = struct.pack("<4Q", 1, 10, 0, 0)
    section = struct.Struct("<IIQQQQIIQQ").pack
    head = b"\x7fELF\x02\x01\x01".ljust(16, b"\0")
    head += struct.pack("<HHIQQQI6H", 3, 62, 1, 0, 0, 64, 0, 64, 0, 0, 64, 3, 2)
    table = bytes(64) + section(1, 6, 0, 0, 256, 32, 2, 0, 8, 16)
    return head + table + section(0, 3, 0, 0, 288, len(strings), 0, 0, 1, 0) + dynamic + strings


@pytest.fixture(autouse=True)
def _no_process_for_each_match(monkeypatch, request):
    """Starting one costs more than all else here."""
    if "real" not in request.node.name:
        monkeypatch.setattr(installer, "matching", matching)


def matching(specs, offered):
    return [
        sorted(
            (
                at
                for at, (n, version, _) in enumerate(offered)
                if n == name and admits(limit, version)
            ),
            key=lambda at: offered[at][1],
            reverse=True,
        )
        for name, _, limit in (spec.partition(" ") for spec in specs)
    ]


def admits(limit, version):
    return version < limit[1:] if limit.startswith("<") else version >= limit.lstrip(">=")


@pytest.fixture
def ours(tmp_path):
    made = MadeUp(tmp_path).add("base-1-h1_0", **keys([ONE]))
    made.add("top-1-h1_0", "base >=1", "libgcc", **keys(needs=[ONE])).publish()
    return made


def refusal(made, action=MadeUp.publish):
    before = made.contents()
    with pytest.raises(BuildError) as caught:
        action(made)
    assert made.contents() == before
    return str(caught.value)


@pytest.mark.parametrize(
    ("spec", "said"),
    [("base >=1", f"needs {ONE}, which base-2-h2_0"), ("base <2", "needs a build of base that")],
)
def test_a_dependent_of_an_earlier_build_is_not_published_with_the_later(tmp_path, spec, said):
    made = MadeUp(tmp_path).add("base-1-h1_0", **keys([ONE]))
    made.add("top-1-h1_0", spec, **keys(needs=[ONE])).add("base-2-h2_0", **keys([TWO]))
    assert said in refusal(made)


def test_the_last_build_that_a_dependent_can_use_is_not_withdrawn(ours):
    said = refusal(ours, lambda made: made.withdraw("linux-64/base-*"))
    assert "needs a build of base that the channel would not have" in said


@pytest.mark.parametrize("stem", ["base-2-h2_0", "base-1-h2_0"])
def test_a_lost_library_is_refused_with_the_real_matching(ours, stem):
    said = refusal(ours.add(stem, **keys([TWO])))
    assert f"top-1-h1_0.tar.bz2 needs {ONE}, which base-1-h1_0.tar.bz2 has" in said
    assert f"could give it {stem}.tar.bz2" in said
    assert all(fix in said for fix in ("version", "build_number", "--withdraw 'linux-64/top-1-*'"))


def test_what_keeps_the_library_or_is_not_admitted_goes(ours):
    ours.add("top-1-h2_0", "base <2", **keys(needs=[ONE])).publish()
    ours.add("base-1-h2_0", **keys([ONE, "libextra.so"])).publish()
    ours.add("base-1-h3_0", **keys([ONE])).publish()
    ours.add("base-2-h4_0", **keys([TWO])).publish()
    assert len(ours.listed()) == 6


def test_a_rebuilt_dependent_supersedes_its_version_and_no_other(ours):
    ours.add("base-2-h2_0", **keys([TWO])).add("top-2-h2_0", "base >=2", **keys(needs=[TWO]))
    assert "top-1-h1_0.tar.bz2 needs" in refusal(ours)
    ours.add("top-1-h3_0", "base >=2", **keys(needs=[TWO])).publish()
    assert "base-2-h2_0.tar.bz2" in ours.listed()
    # Without its replacement, a solver would take the first build again.
    assert "top-1-h1_0.tar.bz2 needs" in refusal(ours, lambda _: ours.withdraw("linux-64/*h3_0*"))


def test_a_withdrawn_dependent_holds_nothing_back(ours):
    ours.add("base-2-h2_0", **keys([TWO])).withdraw("linux-64/top-1-*")
    assert ours.publish()["linux-64/base-2-h2_0.tar.bz2"] == "added"


def test_making_an_earlier_build_current_or_withdrawing_the_last_is_checked_too(ours):
    ours.add("base-1-h2_0", **keys([TWO])).add("top-1-h2_0", "base", **keys(needs=[TWO])).publish()
    assert f"needs {TWO}" in refusal(ours, lambda _: ours.withdraw("linux-64/base-1-h2*"))
    assert f"needs {TWO}" in refusal(ours.add("base-1-h1_0"))


def test_a_dependent_that_would_be_broken_on_arrival_is_refused(tmp_path):
    MadeUp(tmp_path / "other", tmp_path / "channel").add("base-2-h2_0", **keys([TWO])).publish()
    late = MadeUp(tmp_path).add("base-1-h1_0", **keys([ONE]))
    assert "could give it base-2" in refusal(late.add("top-1-h1_0", "base", **keys(needs=[ONE])))


def test_a_library_may_move_to_a_package_that_comes_along(ours):
    ours.add("runtime-1-h1_0", **keys([ONE])).add("base-2-h2_0", "runtime", **keys()).publish()
    said = refusal(ours.add("runtime-2-h2_0", **keys([TWO])))
    assert f"top-1-h1_0.tar.bz2 needs {ONE}, which runtime-1-h1_0.tar.bz2 has" in said


def test_a_dependent_that_comes_between_the_check_and_the_write_is_protected(tmp_path):
    ours = MadeUp(tmp_path).add("base-1-h1_0", **keys([ONE]))
    ours.publish()
    update = Channel.update
    row = {"name": "top", "version": "1", "build": "0", "depends": ["base"], **keys(needs=[ONE])}

    def overtaken(channel, change):
        update(channel, lambda index: index.with_records({"top-1-0.tar.bz2": row}))
        update(channel, change)

    ours.add("base-2-h2_0", **keys([TWO]))
    with mock.patch.object(Channel, "update", overtaken), pytest.raises(BuildError, match=ONE):
        ours.publish()
    assert ours.listed() == ["base-1-h1_0.tar.bz2", "top-1-0.tar.bz2"]


def test_packages_without_the_keys_are_read_only_when_it_matters(tmp_path):
    theirs = MadeUp(tmp_path / "theirs", tmp_path / "channel")
    theirs.add("base-1-h1_0", files={f"lib/{ONE}": b""}).add("apart-1-h1_0").publish()
    # Variants of one version, of which only the first needs the library.
    theirs.add("top-1-h1111111_0", "base >=1", files={"bin/top": binary(ONE)}).publish()
    theirs.add("top-1-h2222222_0", "base >=1", files={"bin/top": binary("libm.so.6")}).publish()
    theirs.add("top-1-py311h3333333_1", "base >=1").publish()

    ours = MadeUp(tmp_path)
    with mock.patch.object(libraries, "_read", wraps=libraries._read) as read:
        ours.add("base-1-h2_0", **keys([ONE])).publish()
    assert [call.args[0].name for call in read.call_args_list] == ["base-1-h1_0.tar.bz2"]

    said = refusal(ours.add("base-2-h3_0", **keys([TWO])))
    assert f"top-1-h1111111_0.tar.bz2 needs {ONE}" in said and "h2222222" not in said
    ours.write("top-1-h1111111_0.tar.bz2", b"cut")
    assert "cannot tell which libraries the channel's linux-64/top-1-h1111111_0" in refusal(ours)
    theirs.add("top-1-h4444444_1", "base <2").publish()
    assert ours.publish()["linux-64/base-2-h3_0.tar.bz2"] == "added"


def test_the_check_grows_as_the_channel_does():
    def record(name, version, *depends, **more):
        row = {"name": name, "version": version, "build": "0", "depends": depends, "timestamp": 1}
        return {f"{name}-{version}-0.conda": row | more}

    def calls(count):
        before, own = {}, {}
        for n in range(count):  # many libraries, and one that all dependents share
            before |= record(f"base{n}", "1", **keys([ONE])) | record("all", f"1.{n}", **keys())
            before |= record(f"top{n}", "1", f"base{n}", "all", **keys(needs=[ONE]))
            own |= record(f"base{n}", "2", **keys([ONE, TWO]))
        index = Index.empty("linux-64").with_records(before)
        asked = []

        def uncounted(specs, offered):
            profile.disable()
            asked.append(matching(specs, offered))
            profile.enable()
            return asked[-1]

        with mock.patch.object(installer, "matching", uncounted), cProfile.Profile() as profile:
            dependents.check(index, index.with_records(own), own, None, "linux-64")
        assert len(asked) == 1
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(200) < 11 * calls(20)
