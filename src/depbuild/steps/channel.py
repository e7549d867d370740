"""Channel: the tested package becomes the current build in dist/."""

from depbuild.base.tree import Hashes
from depbuild.package.channel import Channel, is_current
from depbuild.steps.build import Build, Inputs, Result

NAME = "channel"


def uses(build: Build) -> tuple[str, ...]:
    return ("package", "test")


def inputs(build: Build) -> Inputs:
    return {}


def faults(build: Build, result: Result) -> list[str]:
    channel = _channel(build)
    records = channel.records()
    with Hashes(build.work.state("channel.hashes")) as hashes:
        for artifact in result["artifacts"]:
            path = build.files.root / artifact
            if not path.is_file() or path.name not in records or not channel.is_indexed():
                return [f"{artifact} is not in the channel"]
            if hashes.of(path) != records[path.name]["sha256"]:
                return [f"{artifact} is damaged"]
            if not is_current(path.name, records):
                return [f"{artifact} is not the channel's current build"]
    return []


def run(build: Build) -> Result:
    channel, names = _channel(build), sorted(build.result("package")["files"])
    build.published = channel.publish([build.work.packages / name for name in names])
    return {"artifacts": [build.files.shown(channel.folder / name) for name in names]}


def _channel(build: Build) -> Channel:
    return Channel(build.request.channel, build.plan.platform)
