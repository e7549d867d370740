import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest

from depbuild import arch
from depbuild.base.errors import BuildError
from depbuild.compiler.counts import Counts
from depbuild.engine.outcome import Outcome, StepRun
from depbuild.plan.model import Request
from depbuild.plan.stack import Stack
from depbuild.recipe.project import RecipeFiles
from depbuild.report import page, text
from depbuild.report.merge import merge_all
from depbuild.report.night import Night, duration

ENDED = datetime(2030, 1, 2, 3, 4, tzinfo=UTC)
MARKUP = '"><script>a && b</script> | [x](y) *z* ``` \\|'


class Page(HTMLParser):
    def __init__(self, night):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page.html(night))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def cover(spec):
    targets = arch.resolve(spec, "13.0")
    return arch.coverage(targets.cubins, targets.ptx)


def failure(word):
    return Outcome(
        word,
        "failed",
        version=word,
        commit=word,
        seconds=3.0,
        steps=(StepRun("compile", (word,), 2.0, changes=(word,)),),
        compiled=Counts(local=1, seconds={word: 1.5}),
        error=BuildError(word, f"{word}\n````\n# {word}"),
    )


@pytest.fixture
def night(tmp_path):
    moved = (f"the source's commit changed from {'a' * 40} to {'b' * 40}",)
    steps = (
        StepRun("fetch", moved, 1.0, changes=moved),
        StepRun("compile", ("the result of patch changed",), 75.0),
    )
    compiled = Counts(local=2, remote=3, cached=4, seconds={"quick.cu": 1.0, "slow.cu": 70.0})
    built = Outcome("new", "built", published=True, steps=steps, compiled=compiled, seconds=100.0)
    built = replace(built, runs_on=cover("8.0+PTX"))
    same = Outcome("same", "up-to-date", runs_on=cover("7.5"))
    off = Outcome("off", "skipped", note="nightly = false")
    return Night.of(tmp_path, [built, same, off, failure("bad")], ENDED)


@pytest.mark.parametrize("form", [text.terminal, text.markdown, lambda night: Page(night).text])
def test_every_form_has_status_reason_work_and_error(night, form):
    shown = form(night)
    assert "1 failed, 1 built, 1 up-to-date, 1 skipped; 1 new in dist/" in shown
    assert f"commit changed from {'a' * 12} to {'b' * 12}" in shown
    assert "the result of" not in shown
    assert "5 compiled (3 on the cluster), 4 reused" in shown
    assert "1 min 40 s" in shown
    assert "nightly = false" in shown
    assert "bad\n  bad\n  ````\n  # bad" in shown


def test_markdown_sets_recipes_against_gpus_and_lists_the_slowest_first(night):
    gpus, times = text.markdown(night).split("### GPUs")[1].split("### Where")
    head, _, new, same = (line.split(" | ") for line in re.findall(r"(?m)^\| (.*) \|$", gpus))
    marks = dict(zip(head, zip(new, same, strict=True), strict=True))
    assert (marks["7.5"], marks["8.6"], marks["9.0"]) == (("·", "●"), ("●", "·"), ("○", "·"))
    assert not {"7.0", "8.7"} & marks.keys()  # not served, and not on this platform
    assert "| compile 1 min 15 s, fetch 1.0 s | slow.cu 1 min 10 s, quick.cu 1.0 s |" in times


def test_the_page_names_each_cell_and_loads_nothing(night):
    tags = Page(night).tags
    titles = [attributes.get("title") for _, attributes in tags]
    jit = "PTX, compiled on first use by a driver as new as the toolkit"
    assert titles.count(f"9.0 (H100): {jit}") == 1
    assert titles.count("9.0 (H100): does not run") == 1
    assert ("div", {"style": "width: 75.0%"}) in tags
    assert [a["href"] for _, a in tags if "href" in a] == ["#failed-bad"]
    assert "failed-bad" in [attributes.get("id") for _, attributes in tags]
    assert not re.search(r"src=|url\(|@import|<script|<link", page.html(night))


def test_values_stay_text_in_the_page(tmp_path):
    plain, marked = (Page(Night.of(tmp_path, [failure(word)], ENDED)) for word in ("x", MARKUP))
    assert [(tag, list(a)) for tag, a in marked.tags] == [(tag, list(a)) for tag, a in plain.tags]
    assert str(failure(MARKUP).error) in marked.text


def test_values_stay_text_in_markdown(tmp_path):
    outcome = failure(f"{MARKUP}\n# heading")
    before, error, after = text.markdown(Night.of(tmp_path, [outcome], ENDED)).split("`````")
    assert error == f"text\n{outcome.error}\n"
    active = re.sub(r"\\.", "", before + after)
    assert not set(active) & set("<>[]*`&")
    assert [line.count("|") for line in active.splitlines() if "|" in line] == [7] * 3 + [4] * 3
    assert "\n# heading" not in active


def merged(jobs):
    stack = Stack({"a-cuda130": Request(RecipeFiles(jobs, "a", "cuda130"))})
    return merge_all(stack, jobs, stack.requests, "linux-64")["a-cuda130"]


def test_what_a_server_said_of_its_releases_stays_text(night):
    def with_reason(reason):
        finding = {"kind": "release", "name": "a", "status": "unknown", "reason": reason}
        return replace(night, outdated=[dict.fromkeys(["version", "newer", "command"]) | finding])

    plain, marked = Page(with_reason("x")), Page(with_reason(MARKUP))
    assert marked.tags == plain.tags != Page(night).tags and MARKUP in marked.text
    assert "<script>" not in text.markdown(with_reason(MARKUP))


def test_a_merged_failure_reads_as_its_job_wrote_it(tmp_path):
    night = Night.of(tmp_path, [failure("a-cuda130")], ENDED)
    (tmp_path / "a-cuda130").mkdir()
    (tmp_path / "a-cuda130/report.json").write_text(night.as_json())
    outcome = merged(tmp_path)
    assert Night.of(tmp_path, [outcome], ENDED).as_json() == night.as_json()


@pytest.mark.parametrize("content", [[], {"recipes": 1}, {"recipes": [{"name": "a-cuda130"}]}])
def test_a_job_with_a_damaged_report_has_failed(tmp_path, content):
    (tmp_path / "a-cuda130").mkdir()
    (tmp_path / "a-cuda130/report.json").write_text(json.dumps(content))
    outcome = merged(tmp_path)
    assert outcome.status == "failed"
    assert "no readable report" in outcome.error.cause


def test_durations():
    assert list(map(duration, (0.04, 59.96, 3599.7))) == ["0.0 s", "1 min 0 s", "1 h 0 min"]
