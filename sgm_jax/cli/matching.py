"""`sgm match`, `track` and `geodesic`: which branch is which."""

from pathlib import Path
from typing import Any, Literal

from sgm_jax.cli.options import MATCHING, READING, MatchingOptions, MirrorFlags, ReadingOptions
from sgm_jax.errors import InputError
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.io.corrections import read_corrections
from sgm_jax.io.graphs import GRAPH_SUFFIXES, graph_names, load_graphs, read_graphs
from sgm_jax.io.listing import in_time_order, list_files
from sgm_jax.registration.options import Options
from sgm_jax.runtime.cache import compile_quickly
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.statistics.descriptors import describe

MOST_STEPS = 1000


def run_match(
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
        _prepare(first, second, matching, "sgm_jax.reports.match")
        from sgm_jax.registration.register import register

        result = register(first, second, fixed=fixed, **vars(matching))
        from sgm_jax.reports.match import match_findings, write_match

        inputs = _inputs(a, b, first, second, vars(reading) | vars(matching) | {"fix": fix})
        summary = write_match(folder, first, second, result, graph_names([a, b]), inputs, vector)
    print(*match_findings(summary, result), f"Results are in {out}: open match.html.", sep="\n")


def _prepare(first: ShapeGraph, second: ShapeGraph, matching: Options, report: str) -> None:
    """Shorten the wait for the compiler. Neither `--help` nor a bad file should wait for JAX."""
    from sgm_jax.matching.solver import MOST_AT_ONCE
    from sgm_jax.runtime.compilation import import_while_compiling

    if max(len(first.nodes), len(second.nodes)) <= MOST_AT_ONCE and not matching.thorough:
        compile_quickly()
    import_while_compiling(report)


def _inputs(a: Path, b: Path, first: ShapeGraph, second: ShapeGraph, settings: dict) -> dict:
    files = {"a": {"file": a, **describe(first)}, "b": {"file": b, **describe(second)}}
    return files | {"settings": settings}


def run_track(
    frames: list[Path],
    /,
    *,
    out: Path,
    times: tuple[float, ...] | None = None,
    min_change: float | None = None,
    gap: int = 1,
    separate_types: bool = False,
    mirror: MirrorFlags = "auto",
    overwrite: bool = False,
    reading: ReadingOptions = READING,
) -> None:
    """Follow every branch through a time series, and say which grew, shrank, appeared or went.

    Args:
        frames: The tracings or masks, earliest first, or a folder of them. In a folder, and among
            files that differ only in their numbers as `t*.swc` lists them, the numbers give the
            order: t2 before t10, 0.25h before 0.5h, and 30min before 1h.
        out: The folder for tracks.csv, intervals.csv, summary.json, two pictures and tracks.html.
        times: When each frame was taken, for rates. By default 0, 1, 2 and so on.
        min_change: The most growth, in the files' units, that counts as stable. By default it is
            just beyond the jitter that the series shows.
        gap: For how many frames in a row a branch may be missed, and still keep its identity.
        separate_types: Never match branches of unlike types, such as an artery and a vein.
        overwrite: Replace those files if the folder has them.
    """
    with atomic_folder(
        out, overwrite=overwrite, inputs=list_files(frames, GRAPH_SUFFIXES)
    ) as folder:
        names, graphs = load_graphs(in_time_order(frames), **vars(reading))
        # These are slow to import, and neither `--help` nor a bad file should wait for them.
        from sgm_jax.registration.tracking import track
        from sgm_jax.reports.track import track_findings, write_tracks
        from sgm_jax.runtime.progress import progress_bar

        settings: dict[str, Any] = {"gap": gap, "separate_types": separate_types, "mirror": mirror}
        with progress_bar("Tracking", len(graphs) - 1) as advance:
            tracks = track(graphs, times=times, min_change=min_change, on_frame=advance, **settings)
        write_tracks(folder, tracks, names, settings | vars(reading))
    print(*track_findings(tracks, names), f"Results are in {out}: open tracks.html.", sep="\n")


def run_geodesic(
    a: Path,
    b: Path,
    /,
    *,
    out: Path,
    steps: int = 7,
    overwrite: bool = False,
    reading: ReadingOptions = READING,
    matching: MatchingOptions = MATCHING,
) -> None:
    """Morph one graph into another, along the shortest path between them once registered.

    Args:
        a: The graph to start from, in whose coordinates the path lies.
        b: The graph to end at.
        out: The folder for the graphs on the way, geodesic.png, geodesic.gif and geodesic.html.
        steps: How many graphs to write, counting both ends.
        overwrite: Replace those files if the folder has them.
    """
    if not 2 <= steps <= MOST_STEPS:
        raise InputError(f"A path has 2 to {MOST_STEPS:,} steps, counting both ends, not {steps}.")
    with atomic_folder(out, overwrite=overwrite, inputs=[a, b]) as folder:
        first, second = read_graphs([a, b], **vars(reading))
        _prepare(first, second, matching, "sgm_jax.reports.geodesic")
        from sgm_jax.registration.geodesic import geodesic

        way, names = geodesic(first, second, **vars(matching)), graph_names([a, b])
        from sgm_jax.reports.geodesic import write_geodesic
        from sgm_jax.reports.match import answer_given

        write_geodesic(
            folder, way, names, steps, _inputs(a, b, first, second, vars(reading) | vars(matching))
        )
    print(f"Distance {way.registration.distance:.4g}, in {steps} steps from {' to '.join(names)}.")
    print(*answer_given(way.registration), sep="\n")
    print(f"Results are in {out}: open geodesic.html.")
