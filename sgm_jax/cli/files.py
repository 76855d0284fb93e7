"""`sgm info`, `convert` and `examples`, which need no JAX."""

import shutil
from importlib import resources
from pathlib import Path
from typing import Any

from sgm_jax.cli.options import READING, ReadingOptions
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import load_graph, load_graph_and_mask, named_graphs, save_graph
from sgm_jax.io.tables import summary_text
from sgm_jax.runtime.files import atomic_file, atomic_folder, require_spared
from sgm_jax.statistics.descriptors import describe


def run_info(
    file: Path,
    /,
    *,
    json: bool = False,
    plot: Path | None = None,
    overwrite: bool = False,
    reading: ReadingOptions = READING,
) -> None:
    """Describe a tracing or a mask, and say what clean-up removed.

    Args:
        file: An SWC, .npz or .mat file, a mask or a TIFF stack.
        json: Print JSON, for a script to read.
        plot: Draw the graph, over its mask if it has one, in this PNG, PDF or SVG file.
        overwrite: Replace the plot if it exists.
    """
    if plot is not None and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{plot}: a plot's name ends in .png, .pdf or .svg.")
    require_spared([file], filter(None, [plot]))
    # Only a plot needs one graph. Without it, a .mat file's graphs are all described.
    parts = named_graphs(file) if plot is None else [file]
    reports = []
    for part in parts:
        graph, mask = load_graph_and_mask(part, **vars(reading))
        reports.append({"file": str(part), **describe(graph)})
        if mask is not None:
            reports[-1]["spacing"] = mask.spacing[::-1].tolist()
        if plot is not None:
            from sgm_jax.reports.extraction import plot_extraction

            with atomic_file(plot, overwrite=overwrite) as scratch:
                title = f"{part.name}: {len(graph.nodes)} nodes, {len(graph.edges)} branches"
                plot_extraction(graph, mask, title, scratch)
    if json:
        print(summary_text(reports[0] if len(reports) == 1 else {"graphs": reports}))
    else:
        print("\n\n".join(map(_lines, reports)))


def _lines(report: dict[str, Any]) -> str:
    return "\n".join(
        f"{name.replace('_', ' '):<16}{_text(value)}" for name, value in report.items()
    )


def _text(value: Any) -> str:
    if isinstance(value, dict):
        parts = (f"{name.replace('_', ' ')}: {_text(item)}" for name, item in value.items())
        return ", ".join(parts) or "none"
    if isinstance(value, list):
        return " x ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.7g}"
    return "none" if value is None else str(value)


def run_convert(
    source: Path, target: Path, /, *, overwrite: bool = False, reading: ReadingOptions = READING
) -> None:
    """Write a graph in another format, with all its samples, ids, radii and types.

    Args:
        source: An SWC, .npz or .mat file, a mask or a TIFF stack.
        target: The file to write: .npz for any graph, or .swc for one without loops.
        overwrite: Replace the target if it exists.
    """
    require_spared([source], [target])
    graph = load_graph(source, **vars(reading))
    save_graph(graph, target, overwrite=overwrite)
    print(f"Wrote {target}: {len(graph.nodes)} nodes, {len(graph.edges)} branches.")


def run_examples(folder: Path = Path("examples"), /, *, overwrite: bool = False) -> None:
    """Copy the made-up files that the guides use into a folder.

    Args:
        folder: Where to put them.
        overwrite: Replace files of the same names.
    """
    source, skipped = resources.files("sgm_jax.examples"), shutil.ignore_patterns("__*")
    with atomic_folder(folder, overwrite=overwrite) as scratch:
        shutil.copytree(str(source), scratch, ignore=skipped, dirs_exist_ok=True)
    print(f"The examples are in {folder}. Its README.md says what they are.")
