"""`sgm match`: find which branch of one graph is which branch of another."""

from pathlib import Path
from typing import Any, Literal

from sgm_jax.cli.options import MATCHING, READING, MatchingOptions, ReadingOptions
from sgm_jax.io.corrections import read_corrections
from sgm_jax.io.graphs import graph_names, read_graphs
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.statistics.descriptors import describe


def run(
    a: Path,
    b: Path,
    /,
    *,
    out: Path,
    fix: Path | None = None,
    vector: Literal["pdf", "svg"] | None = None,
    overwrite: bool = False,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Find which branch of one graph is which branch of another, and how far apart they are.

    Args:
        a: An SWC, .npz or .mat file, a mask or a TIFF stack.
        b: The graph to match it with.
        out: The folder for nodes.csv, branches.csv, summary.json, match.png and match.html.
        fix: A table of pairs to pin or forbid, with the columns a_node, b_node and action.
        vector: Also draw the picture in this format, for a paper.
        overwrite: Replace those files if the folder has them.
    """
    with atomic_folder(out, overwrite=overwrite, inputs=filter(None, [a, b, fix])) as folder:
        first, second = read_graphs([a, b], **vars(reading))
        fixed = read_corrections(fix) if fix else None
        # These are slow to import, and neither `--help` nor a bad file should wait for them.
        from sgm_jax.registration.register import register
        from sgm_jax.runtime.compilation import import_while_compiling

        import_while_compiling("sgm_jax.reports.match")
        result = register(first, second, fixed=fixed, **vars(matching))
        from sgm_jax.reports import match as report

        scene = report.match_scene(first, second, result, graph_names([a, b]))
        for suffix in filter(None, ["png", vector]):
            report.plot_match(scene, folder / f"match.{suffix}")
        branches = report.branch_table(first, second, result)
        summary = report.match_summary(result) | {
            "a": {"file": a, **describe(first)},
            "b": {"file": b, **describe(second)},
            "settings": vars(reading) | vars(matching) | {"fix": fix},
        }
        write_table(folder / "nodes.csv", report.node_table(first, second, result))
        write_table(folder / "branches.csv", branches)
        write_summary(folder / "summary.json", summary)
        report.write_match_page(scene, branches, folder / "match.html")
    print(*_report(summary), f"Results are in {out}: open match.html.", sep="\n")


def _report(summary: dict[str, Any]) -> list[str]:
    lines = [
        "Distance {distance:.4g} ({empty_distance:.4g} with nothing matched).",
        "Matched {matched_nodes} nodes of {a[nodes]} and {b[nodes]}, "
        "and {matched_branches} pairs of branches.",
        "{verdict}",
    ]
    if summary["lower_bound"] is not None:
        lines.insert(1, "No match at this pose has a distance below {lower_bound:.4g}.")
    if summary["same_structure"] and summary["settings"]["align"] != "deformable":
        lines.append(
            "For its true partners, in place of the least distance, pass --align deformable."
        )
    if summary["mirror_fits_better"]:
        lines.append(
            "A mirrored pose fits much better. For a left and a right side, pass --mirror."
        )
    return [line.format_map(summary) for line in lines]
