"""The `.mat` files of SGM-net's authors: structs with the fields `A`, `nodeXY` and `Abeta`."""

import zlib
from dataclasses import replace
from pathlib import Path
from struct import Struct
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.sparse import coo_array

from sgm_jax.errors import MOST_BYTES, InputError, require_at_most
from sgm_jax.graphs.building import checked, graph_from_arrays, trace_polylines
from sgm_jax.graphs.tracing import Tracing

_HEADER, _COMPRESSED = 128, 15  # its bytes, and the type of a packed element


def mat_graphs(path: Path) -> dict[str, Any]:
    """The graph structs in a file, by name: its variables, and the fields of its structs."""
    require_at_most(_unpacked_bytes(path), 4 * MOST_BYTES, "unpacked bytes")
    try:
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise InputError("this is a v7.3 file. In MATLAB, save it with the option -v7.") from None
    structs = {name: value for name, value in variables.items() if isinstance(value, dict)}
    structs |= {name: field for struct in structs.values() for name, field in struct.items()}
    graphs = {
        name: struct
        for name, struct in structs.items()
        if isinstance(struct, dict) and {"A", "nodeXY", "Abeta"} <= struct.keys()
    }
    if not graphs:
        raise InputError("no struct in this file has the fields A, nodeXY and Abeta.")
    return graphs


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
    edges = np.argwhere(np.triu(linked) | (linked & ~linked.T))
    tracing = trace_polylines(nodes, edges, [curves[:, :, start, end].T for start, end in edges])
    padding = (tracing.degrees == 0) & ~tracing.points.any(axis=1)
    if padding.all():
        raise InputError(f"{name} holds only padding.")
    tracing = replace(tracing, ids=tracing.ids + 1).subset(~padding)
    return tracing.noting(padding_nodes=int(padding.sum()))
