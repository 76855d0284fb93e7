"""`sgm track`: follow every branch through a time series."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgm_jax.cli.options import READING, ReadingOptions
from sgm_jax.io.graphs import GRAPH_SUFFIXES, load_graphs
from sgm_jax.io.listing import list_files, natural_key
from sgm_jax.io.tables import write_summary, write_table
from sgm_jax.runtime.files import atomic_folder

if TYPE_CHECKING:
    from sgm_jax.registration.tracks import Tracks


def run(
    frames: list[Path],
    /,
    *,
    out: Path,
    times: tuple[float, ...] | None = None,
    min_change: float | None = None,
    gap: int = 1,
    separate_types: bool = False,
    overwrite: bool = False,
    reading: ReadingOptions = READING,
) -> None:
    """Follow every branch through a time series, and say which grew, shrank, appeared or went.

    Args:
        frames: The tracings or masks, earliest first, or a folder of them. In a folder, and among
            files that differ only in their numbers as `t*.swc` lists them, t2 goes before t10.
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
        names, graphs = load_graphs(_in_time_order(frames), **vars(reading))
        # These are slow to import, and neither `--help` nor a bad file should wait for them.
        from sgm_jax.registration.tracking import track
        from sgm_jax.runtime.progress import progress_bar

        settings: dict[str, Any] = {"gap": gap, "separate_types": separate_types}
        with progress_bar("Tracking", len(graphs) - 1) as advance:
            tracks = track(graphs, times=times, min_change=min_change, on_frame=advance, **settings)
        _write(folder, tracks, names, settings | vars(reading))
    _report(tracks, names)
    print(f"Results are in {out}: open tracks.html.")


def _in_time_order(files: list[Path]) -> list[Path]:
    """The order given, unless it is a shell's, which puts t10 before t2."""
    keys = [natural_key(str(file)) for file in files]
    texts = [str(file) for file in files]
    one_pattern = len({tuple(key[::2]) for key in keys}) == 1
    # Most locales pass over punctuation when they sort, which puts t10.swc even before t1.swc.
    orders = sorted(texts), sorted(texts, key=lambda text: list(filter(str.isalnum, text)))
    if one_pattern and texts in orders:
        return sorted(files, key=lambda file: natural_key(str(file)))
    return files


def _write(folder: Path, tracks: "Tracks", names: list[str], settings: dict) -> None:
    from sgm_jax.reports.track import (
        interval_table,
        plot_events,
        plot_identities,
        track_scene,
        track_summary,
        track_table,
        write_track_page,
    )

    write_table(folder / "tracks.csv", track_table(tracks, names))
    write_table(folder / "intervals.csv", interval_table(tracks, names))
    inputs = {"frames": names, "settings": settings}
    write_summary(folder / "summary.json", track_summary(tracks) | inputs)
    scene = track_scene(tracks, names)
    plot_identities(scene, folder / "tracks.png")
    plot_events(scene, folder / "events.png")
    write_track_page(scene, folder / "tracks.html")


def _report(tracks: "Tracks", names: list[str]) -> None:
    print(f"Followed {len(tracks.seen)} branches through {len(names)} frames: {', '.join(names)}.")
    print("Events:", ", ".join(f"{count} {event}" for event, count in tracks.counts.items()) + ".")
    print(f"A change of up to {tracks.min_change:.3g} counts as stable (--min-change).")
    for before, after, alike in zip(names, names[1:], tracks.same_structure, strict=False):
        if not alike:
            print(f"{before} and {after} do not look like one structure: check that interval.")
