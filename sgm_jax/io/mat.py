"""The `.mat` files of SGM-net's authors: structs with the fields `A`, `nodeXY` and `Abeta`."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import mat_struct
from scipy.sparse import coo_array

from sgm_jax.errors import MOST_BYTES, InputError, require_at_most
from sgm_jax.graphs.building import checked, graph_from_arrays, one_way, trace_polylines
from sgm_jax.graphs.tracing import Tracing

_HEADER, _COMPRESSED = 128, 15  # its bytes, and the type of a packed element


def mat_graphs(path: Path) -> dict[str, Any]:
    """The graph structs in a file, by their own names, or in full where two share one."""
    require_at_most(_unpacked_bytes(path), 4 * MOST_BYTES, "unpacked bytes")
    try:
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise InputError("this is a v7.3 file. In MATLAB, save it with the option -v7.") from None
    graphs = dict(_graphs_within(variables, ()))
    if not graphs:
        raise InputError("no struct in this file has the fields A, nodeXY and Abeta.")
    uses = Counter(route[-1] for route in graphs)
    return {
        route[-1] if uses[route[-1]] == 1 and route[-1].isidentifier() else ".".join(route): graph
        for route, graph in graphs.items()
    }


def _graphs_within(value: Any, route: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each graph, after the fields and the places in arrays, from 1, that lead to it."""
    if isinstance(value, mat_struct):  # as SciPy leaves those in an array of several rows
        value = vars(value)
    if isinstance(value, dict) and route and {"A", "nodeXY", "Abeta"} <= value.keys():
        yield route, value
    elif isinstance(value, dict):
        for name, field in value.items():
            yield from _graphs_within(field, (*route, name))
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        for number, item in enumerate(value, start=1):
            yield from _graphs_within(item, (*route, str(number)))


def _unpacked_bytes(path: Path) -> int:
    """The sizes that the file's compressed variables declare, each in its first eight bytes."""
    total = 0
    with path.open("rb") as file:
        tag = Struct("<II" if file.read(_HEADER).endswith(b"IM") else ">II")
        while len(head := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(head)
            end = file.tell() + size
            if kind == _COMPRESSED:
                packed = file.read(min(size, 4096))
                total += tag.unpack(zlib.decompressobj().decompress(packed, tag.size))[1]
            elif not size:  # the zeros that follow the header of a v7.3 file
                break
            file.seek(end)
    return total


def read_mat(path: Path, name: str | None) -> Tracing:
    """One graph, with MATLAB's node numbers as ids. Padding, unlinked at the origin, is dropped."""
    graphs = mat_graphs(path)
    if name is None and len(graphs) == 1:
        (name,) = graphs
    if name not in graphs:
        choices = " or ".join(f"{path.name}:{name}" for name in graphs)
        raise InputError(f"name one of the graphs in this file: {choices}.")
    struct = graphs[name]
    nodes = graph_from_arrays(np.transpose(struct["nodeXY"]), []).nodes
    count, dimensions = nodes.shape
    curves = checked(struct["Abeta"], "Abeta", (dimensions, None, count, count))
    linked = checked(coo_array(struct["A"]).toarray(), "A", (count, count)) != 0
    drawn = linked & curves.any(axis=(0, 1))  # A is symmetric even where Abeta is half empty
    edges = np.argwhere(drawn | (linked & ~drawn.T))
    lines = [curves[:, :, start, end].T[: None if drawn[start, end] else 0] for start, end in edges]
    kept = one_way(nodes, edges, lines)
    tracing = trace_polylines(nodes, edges[kept], [*compress(lines, kept)])
    padding = (tracing.degrees == 0) & ~tracing.points.any(axis=1)
    if padding.all():
        raise InputError(f"{name} holds only padding.")
    tracing = replace(tracing, ids=tracing.ids + 1).subset(~padding)
    return tracing.noting(padding_nodes=int(padding.sum()))
