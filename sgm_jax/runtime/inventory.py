"""What a folder's summary.json says of its run: which files are results, and of what inputs."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sgm_jax.runtime.cache import file_digest

SUMMARY = Path("summary.json")
_KEY = "result_files"
_CLOCK_SECONDS = 2  # the coarsest step in which a file system keeps time

# A summary of version 0.1 has no list, but one of these keys tells which command wrote it.
_MATRIX = "distances.csv embedding.csv embedding.png heatmap.png"
_MEAN = "mean.npz mean.swc mean.png mean_branches.csv node_matches.csv branch_matches.csv"
_TESTS = "pairs.csv measures.csv measures.png branches.csv branches.png report.html"
_FILES_BY_KEY = {
    "steps": "edges.csv geodesic.png geodesic.gif geodesic.html",
    "matched_nodes": "nodes.csv branches.csv match.png match.html",
    "min_change": "tracks.csv intervals.csv tracks.png events.png tracks.html",
    "command": _MATRIX,
    "queries": "nearest.csv",
    "medoid": f"{_MEAN} specimens.csv",
    "explained_variance": f"{_MEAN} scores.csv variance.csv modes.png scores.png",
    "p_value": f"{_MATRIX} {_MEAN} {_TESTS} specimens.csv",
    "coverage": "map.csv moved.ply source_coloured.ply target_coloured.ply match.png match.html",
    "scans": "scans.csv all_landmarks.csv",
}


def list_results(folder: Path, names: Iterable[Path]) -> None:
    """Add these files and their hashes to the folder's summary, if it has one."""
    if summary := read_summary(folder):
        hashes = {name.as_posix(): file_digest(folder / name) for name in names if name != SUMMARY}
        text = json.dumps(summary | {_KEY: hashes}, indent=2)
        (folder / SUMMARY).write_text(text + "\n", encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary that a command wrote into the folder, or an empty one."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    ours = isinstance(summary, dict) and {"version", "format_version"} <= summary.keys()
    return summary if ours else {}


def results_in(folder: Path) -> dict[Path, str | None]:
    """The results that are still in the folder, each with its hash when written, if known."""
    if not (summary := read_summary(folder)):
        return {}
    try:
        listed = summary[_KEY] if _KEY in summary else dict.fromkeys(_unlisted(summary))
        found = {Path(name): known for name, known in listed.items()} | {SUMMARY: None}
    except (AttributeError, LookupError, TypeError):  # it was edited
        return {}
    inside = [name for name in found if not name.anchor and ".." not in name.parts]
    return {name: found[name] for name in inside if (folder / name).is_file()}


def untouched_results(folder: Path) -> set[Path]:
    """A result that was edited since, such as a corrected landmark file, is the user's own."""

    def untouched(file: Path, known: str | None) -> bool:
        if known:
            return known == file_digest(file)
        # With no hash, time must tell. A run's files are all written before its summary is moved.
        moved = (folder / SUMMARY).stat()
        return file.stat().st_mtime <= max(moved.st_mtime, moved.st_ctime) + _CLOCK_SECONDS

    return {name for name, known in results_in(folder).items() if untouched(folder / name, known)}


def fingerprints(files: Iterable[Path]) -> dict[str, str]:
    """The hash of each input by its full path, which stands in if no such file can be read."""
    hashes = {place: place for place in (str(file.resolve()) for file in files)}
    for place in filter(os.path.isfile, hashes):  # unlike `pair.mat:G1`
        with suppress(OSError):
            hashes[place] = file_digest(Path(place))
    return hashes


def same_inputs(earlier: dict[str, str], now: dict[str, str]) -> bool:
    """Whether every earlier input is still there: most as they were, the rest edited in place.

    Names alone tell nothing, since the cells of every study may be cell1, cell2 and so on.
    """
    contents = set(now.values())
    edited = [place for place, known in earlier.items() if known not in contents]
    return 2 * len(edited) < len(earlier) and all(place in now for place in edited)


def _unlisted(summary: dict[str, Any]) -> Iterator[str]:
    yield from next((names for key, names in _FILES_BY_KEY.items() if key in summary), "").split()
    yield from summary.get("steps", [])
    for scan in (row["scan"] for row in summary.get("scans", [])):
        if given := summary["landmarks"]:
            suffixes = {".fcsv": ".fcsv", ".json": ".mrk.json"}
            yield f"landmarks/{scan}{suffixes.get(Path(given).suffix.lower(), '.csv')}"
        yield from [f"labels/{scan}.csv"] * bool(summary["labels"])
        yield from [f"colours/{scan}.ply"] * summary["colours"]
