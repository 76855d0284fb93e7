"""A comparison as one page that works offline: findings, figures, tables and methods."""

import base64
import math
from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral, Real
from pathlib import Path
from string import Template
from typing import Any

from sgm_jax.io.tables import Columns
from sgm_jax.reports.pages import resource_text
from sgm_jax.reports.study import tables
from sgm_jax.reports.study.pictures import BRANCHES_SHOWN
from sgm_jax.reports.study.text import findings
from sgm_jax.statistics.comparison import LEVEL, Comparison

_HEADINGS = {
    "effect_size": "R²",
    "p_value": "p",
    "p_adjusted": "p, corrected",
    "smallest_p": "smallest possible p",
    "group_a": "group",
    "group_b": "against",
    "differs_most_in": "differs most in",
    "predicted_group": "told as",
    "branch_count": "branch count",
    "distance_to_mean": "d to the mean",
}


def write_report(
    folder: Path,
    found: Comparison,
    *,
    title: str,
    notes: Sequence[str],
    methods: str,
    specimens: Columns,
    settings: Mapping[str, Any],
) -> None:
    """Write `report.html` into the folder that holds the pictures, which it takes in."""
    used = {name: str(value) for name, value in settings.items() if value is not None}
    body = [
        f'<div class="findings">{"".join(map(_paragraph, findings(found)))}</div>',
        *(f'<p class="note">{escape(note)}</p>' for note in notes),
        *_whole_shapes(folder, found),
        *_branches(folder, found),
        *_measures(folder, found),
        *_classification(found),
        "<h2>Methods</h2>",
        _paragraph(methods),
        _folded("Settings", {"setting": list(used), "value": list(used.values())}),
        _folded("Specimens", specimens),
    ]
    page = Template(resource_text("report.html"))
    text = page.substitute(title=escape(title), body="\n".join(body))
    (folder / "report.html").write_text(text, encoding="utf-8", errors="replace")


def _whole_shapes(folder: Path, found: Comparison) -> list[str]:
    return [
        "<h2>Whole shapes</h2>",
        _paragraph(
            "R² is the share of the variation in shape that lies between the groups. Spread is the "
            "mean distance between two independent specimens of a group. Unlike spreads can give a "
            "small p by themselves, so they have a test of their own."
        ),
        _table(tables.group_table(found)),
        _table(tables.pair_table(found)),
        _figures(
            folder,
            embedding="A point for each specimen. Like shapes lie close together.",
            heatmap="All distances, in the order of clusters of like shapes.",
        ),
    ]


def _branches(folder: Path, found: Comparison) -> list[str]:
    rows = {name: cells[:BRANCHES_SHOWN] for name, cells in tables.branch_test_table(found).items()}
    kept = "branch", "differs_most_in", "effect_size", "p_value", "p_adjusted"
    shown = {name: rows[name] for name in kept}
    for group in found.grouping.names:
        cells = zip(rows[f"presence {group}"], rows[f"length {group}"], strict=True)
        shown[f"in {group}"] = [f"{share:.0%}; {_number(length) or '–'}" for share, length in cells]
    return [
        "<h2>Where on the shape</h2>",
        _paragraph(
            "Each branch of the mean was tested for how often it is present, its length, and its "
            "course (direction and bends). Where the specimens share no plan of branching, a "
            "branch stands for whatever each has of like place and direction. The table has the "
            "branches that come nearest to differing, with their presence and mean length in each "
            "group; branches.csv has all."
        ),
        _figures(
            folder,
            mean="The mean of all specimens, in the files' units.",
            branches=f"In colour, a corrected p of at most {LEVEL}. Numbers are the table's.",
        ),
        _table(shown),
    ]


def _measures(folder: Path, found: Comparison) -> list[str]:
    rings = ", a ring the mean of a block" * found.grouping.blocked
    caption = f"A dot is a specimen{rings}, and a bar the median. The p values are corrected."
    return [
        "<h2>Plain measures</h2>",
        _paragraph(
            "The shape measure discounts size, thickness and small twigs; these do not. Length is "
            "that of all branches, radius their mean radius, tortuosity their length over that of "
            "their chords, and extent the RMS radius of the whole, all in the files' units."
        ),
        _figures(folder, measures=caption),
        _table(tables.measure_table(found)),
    ]


def _classification(found: Comparison) -> list[str]:
    names, confusion = found.grouping.names, found.classification.confusion
    told = {
        f"told as {name}": column for name, column in zip(names, confusion.T.tolist(), strict=True)
    }
    others = "specimens of other blocks" if found.grouping.blocked else "other specimens"
    return [
        "<h2>Classification</h2>",
        _paragraph(
            f"Each specimen's group was told from its nearest neighbours among the {others}."
        ),
        _table({"group": names, **told}),
    ]


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _figures(folder: Path, **captions: str) -> str:
    """The folder's PNG files of these names, side by side."""
    figures = []
    for name, caption in captions.items():
        data = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
        image = f'<img alt="{escape(caption)}" src="data:image/png;base64,{data}">'
        figures.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="figures">{"".join(figures)}</div>'


def _folded(title: str, columns: Columns) -> str:
    return f"<details><summary>{title}</summary>{_table(columns)}</details>"


def _table(columns: Columns) -> str:
    head = "".join(
        f'<th class="{"number" * isinstance(column[0], Real)}">'
        f"{escape(_HEADINGS.get(name, name))}</th>"
        for name, column in columns.items()
    )
    rows = ("".join(map(_cell, columns, row)) for row in zip(*columns.values(), strict=True))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="table"><table><tr>{head}</tr>{body}</table></div>'


def _cell(column: str, value: Any) -> str:
    if isinstance(value, str):
        return f"<td>{escape(value.replace('_', ' ') if column == 'measure' else value)}</td>"
    marked = " significant" * bool(column == "p_adjusted" and value <= LEVEL)
    return f'<td class="number{marked}">{_number(value)}</td>'


def _number(value: float) -> str:
    if isinstance(value, Integral) or abs(value) >= 100:
        return f"{value:,.0f}"
    return "" if math.isnan(value) else f"{value:.3g}"
