"""The report as one HTML page that loads nothing and runs no script."""

from itertools import groupby
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from depbuild.report.night import SERVICE_MARKS, STATUS_MARKS, Night, duration
from depbuild.report.timeline import trace_name


def html(night: Night) -> str:
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters["duration"] = duration
    jinja.filters["trace_name"] = trace_name
    template = jinja.from_string(Path(__file__).with_name("page.html.j2").read_text("utf-8"))
    families = groupby(night.gpus, key=lambda gpu: gpu.architecture)
    return template.render(
        night=night,
        families=[(name, list(members)) for name, members in families],
        ran=sorted((r for r in night.rows if r.outcome.steps), key=lambda r: -r.outcome.seconds),
        status_marks=STATUS_MARKS,
        service_marks=SERVICE_MARKS,
        service_words=night.legend,
    )
