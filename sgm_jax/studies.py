"""The statistics of many shapes, for graphs in memory or for files and folders."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from sgm_jax.errors import InputError
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.io.graphs import read_graphs
from sgm_jax.io.specimens import (
    NO_BLOCKS,
    LabelCase,
    listed,
    read_groups,
    read_labels,
    specimen_files,
)
from sgm_jax.statistics.comparison import (
    Comparison,
    check_permutations,
    compare_groups,
    grouping_of,
)
from sgm_jax.statistics.mean import Mean, karcher_mean
from sgm_jax.statistics.nearest import Neighbours, find_neighbours
from sgm_jax.statistics.pca import Modes, principal_modes
from sgm_jax.statistics.settings import Settings
from sgm_jax.statistics.study import Study, prepare_study

Place = str | PathLike[str]
Shapes = ShapeGraph | Place | Iterable[ShapeGraph] | Iterable[Place]


def pairwise_distances(graphs: Shapes, **options: Any) -> Float[np.ndarray, "N N"]:
    """The distance between every two graphs, which scikit-learn takes as `precomputed`.

    Args:
        graphs: Graphs, or files and folders.
        options: Those of `register` but `fixed`, and `measure` ("shape" or "raw"), `detail`,
            `keep_size`, `axons`, `cache` and `progress`. `align` is "rigid" by default.
            See docs/study.md.
    """
    return _study(_opened(graphs)[1], options).distances


def nearest(
    queries: Shapes,
    library: Shapes,
    *,
    count: int = 5,
    labels: Sequence[str] | Place | None = None,
    by: str | None = None,
    label_case: LabelCase = "ask",
    **options: Any,
) -> Neighbours:
    """The `count` shapes of the library that are closest to each query, and their commonest label.

    `labels` has a label for each shape of the library, or is a table with the column `by`.
    A query that is itself in the library is not its own neighbour.
    """
    (files, graphs), (query_files, query_graphs) = _opened(library), _opened(queries)
    if isinstance(labels, str | PathLike):
        files, by = _for_table(files, by)
        (labels,) = read_labels(Path(labels), files, [by], label_case)
    if labels is not None and len(labels) != len(graphs):
        raise InputError(f"There are {len(graphs)} specimens, but {len(labels)} labels.")
    known = None if labels is None else list(labels)
    places = {key: index for index, key in enumerate(_identities(files, graphs))}
    everything, rows = list(graphs), []
    for key, graph in zip(_identities(query_files, query_graphs), query_graphs, strict=True):
        rows.append(places.get(key, len(everything)))
        everything += [] if key in places else [graph]
    return find_neighbours(_study(everything, options), np.array(rows), len(graphs), count, known)


def mean(graphs: Shapes, **options: Any) -> Mean:
    """The Karcher mean `.graph`, each branch's `.presence`, and the specimens' `.matches` to it."""
    return karcher_mean(_study(_opened(graphs)[1], options))


def pca(graphs: Shapes | Mean, *, modes: int = 10, **options: Any) -> Modes:
    """Tangent-space modes: `.scores`, `.explained` variance, and `.graph(mode, deviations)`.

    A `Mean` may stand in place of the graphs, and then its options hold.
    """
    return principal_modes(graphs if isinstance(graphs, Mean) else mean(graphs, **options), modes)


def compare(
    graphs: Shapes,
    labels: Sequence[Any] | Place,
    *,
    by: str | None = None,
    block: Sequence[Any] | str | None = None,
    label_case: LabelCase = "ask",
    permutations: int = 9999,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Test whether groups differ in shape, and where.

    Args:
        graphs: Graphs, or files and folders.
        labels: A label for each graph, or a table that has a row for each file.
        by: The table's column of labels.
        block: What makes specimens dependent, such as their animal: a value for each graph, or
            the table's column. If the table seems to have one, name it or say "none".
        label_case: Whether to "keep" or "ignore" letter case, if the table has `Ww` and `ww`.
        permutations: How many to draw. If the design allows no more, all are tried.
        seed: Of the permutations.
        options: Those of `pairwise_distances`.
    """
    check_permutations(permutations, seed)
    files, graphs = _opened(graphs)
    blocks = None if isinstance(block, str) else block
    if isinstance(labels, str | PathLike):
        files, by = _for_table(files, by)
        column = block if isinstance(block, str | None) else NO_BLOCKS
        labels, named, doubts = read_groups(Path(labels), files, by, column, label_case)
        blocks = named or blocks
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=2)
    elif isinstance(block, str) and block != NO_BLOCKS:
        raise InputError("block names a column, so labels must be a table.")
    grouping, study = grouping_of(labels, blocks, len(graphs)), _study(graphs, options)
    if study.repeats:
        which = listed([" = ".join(map(str, copies)) for copies in study.repeats])
        warnings.warn(f"Some graphs are there twice: {which}.", stacklevel=2)
    return compare_groups(study, grouping, permutations, seed)


def _opened(shapes: Shapes) -> tuple[list[Path] | None, list[ShapeGraph]]:
    items: list[Any] = [shapes] if isinstance(shapes, ShapeGraph | str | PathLike) else list(shapes)
    if not items:
        raise InputError("No graphs were given.")
    if all(isinstance(item, ShapeGraph) for item in items):
        return None, items
    if not all(isinstance(item, str | PathLike) for item in items):
        raise InputError("Give either graphs, or files and folders.")
    files = specimen_files(items)
    return files, read_graphs(files)


def _identities(files: list[Path] | None, graphs: list[ShapeGraph]) -> Sequence[Path | ShapeGraph]:
    return [file.resolve() for file in files] if files else graphs


def _for_table(files: list[Path] | None, column: str | None) -> tuple[list[Path], str]:
    if files is None or column is None:
        raise InputError("A table of labels needs files or folders, and its column in `by`.")
    return files, column


def _study(graphs: list[ShapeGraph], options: dict[str, Any]) -> Study:
    study = prepare_study(graphs, Settings(**options))
    if study.flipped.any() and study.settings.mirror == "auto":
        which = listed([str(index) for index in np.flatnonzero(study.flipped)])
        found = f"Graphs {which} look like mirror images of the others, and were flipped"
        warnings.warn(f"{found}. mirror=False leaves them as they are.", stacklevel=3)
    return study
