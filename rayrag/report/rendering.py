"""A report as one page that needs no other file, with each figure and table also as files."""

import base64
import hashlib
from pathlib import Path

import jinja2
import pandas as pd

from rayrag import __version__
from rayrag.report.drawing import draw
from rayrag.report.files import FIGURES, REPORT, TABLES
from rayrag.report.parts import Picture, Report, Table
from rayrag.report.table_formats import as_csv, as_latex, as_markdown

_PAGE = Path(__file__).parent / "page"


def render(report: Report) -> dict[str, bytes]:
    """By file name, with the page last."""
    files, images = {}, {}
    for part in (part for section in report.sections for part in section.parts):
        if isinstance(part, Table):
            values = pd.DataFrame(part.rows[1:], columns=part.rows[0]) if part.values is None else part.values
            for suffix, text in (("csv", as_csv(values)), ("md", as_markdown(part)), ("tex", as_latex(part))):
                files[f"{TABLES}/{part.name}.{suffix}"] = text.encode()
        elif isinstance(part, Picture):
            svg, pdf = draw(part, "svg", "pdf")
            for suffix, data in (("svg", svg), ("pdf", pdf), ("csv", as_csv(part.values).encode())):
                files[f"{FIGURES}/{part.name}.{suffix}"] = data
            images[part.name] = [_base64(image) for image in (svg, *draw(part, "svg", is_narrow=True))]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    script, style = ((_PAGE / name).read_text("utf-8") for name in ("follow.js", "style.css"))
    page = templates.get_template("report.html.jinja").render(
        report=report,
        images=images,
        style=style,
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
        kind=lambda part: type(part).__name__,
    )
    return files | {REPORT: page.encode()}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
