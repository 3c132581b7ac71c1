"""A table as plain text, CSV, Markdown and LaTeX, in each of which text stays text."""

import re

import pandas as pd

from rayrag.report.parts import Table

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*_<>|&~$]|(?<=\])[(\[]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a row's end, these would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_TEXT_COLUMN = 40


def aligned(rows: list[list[str]], names: int = 2) -> str:
    """Columns of names, then numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[at]) if at < names else cell.rjust(widths[at]) for at, cell in enumerate(row))
        for row in rows
    )


def as_csv(values: pd.DataFrame) -> str:
    """A spreadsheet would run a text that starts like a formula, so that gets an apostrophe before it."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell != "-" and _FORMULA.match(cell) else cell

    return str(values.map(inert).rename(columns=inert).to_csv(index=False))


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return "<br>".join(_MARKUP.sub(r"\\\g<0>", _one_line(line)) for line in text.split("\n"))

    header, *rows = ([escaped(cell) for cell in row] for row in table.rows)
    rule = [":--" if at < table.names else "--:" for at in range(len(header))]
    lines = (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n".join([f"**{escaped(table.title)}**", "", *lines, "", escaped(table.note)]).strip() + "\n"


def as_latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return _one_line(text).translate(_LATEX)

    def cell(text: str, column: str) -> str:
        if column != "r":
            return escaped(text)
        first, *remark = (re.sub(r"(?<![\w])-(?=\d)", "$-$", escaped(line)) for line in text.split("\n", 1))
        return rf"\shortstack[r]{{{first} \\ \scriptsize {remark[0]}}}" if remark else first

    is_long = [max(map(len, column)) > _TEXT_COLUMN for column in zip(*table.rows, strict=True)]
    paragraph = f"p{{{0.6 / max(1, sum(is_long[: table.names])):.2f}\\linewidth}}"
    columns = ["r" if at >= table.names else paragraph if long else "l" for at, long in enumerate(is_long)]
    header, *rows = (" & ".join(map(cell, row, columns, strict=True)) + r" \\" for row in table.rows)
    body = [rf"\begin{{tabular}}{{{''.join(columns)}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    caption = [rf"\caption{{{escaped(f'{table.title}. {table.note}')}}}", rf"\label{{tab:{table.name}}}"]
    start = ["% Needs booktabs, and LuaLaTeX or XeLaTeX for text that is not Latin.", r"\begin{table*}"]
    return "\n".join([*start, r"\centering\small", *body, r"\end{tabular}", *caption, "\\end{table*}\n"])


def _one_line(text: str) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())
