"""The graph `.npz`: the arrays `nodes`, `edges` and `curves`, and the tracing if there is one."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgm_jax.errors import MOST_BYTES, InputError, require_at_most
from sgm_jax.geometry.polylines import Paths
from sgm_jax.graphs.building import checked, graph_from_arrays
from sgm_jax.graphs.shape_graph import ShapeGraph, Traced
from sgm_jax.graphs.tracing import Tracing

FORMAT_VERSION = 1


def write_npz(graph: ShapeGraph, path: Path) -> None:
    arrays: dict = {"nodes": graph.nodes, "edges": graph.edges, "curves": graph.curves}
    if graph.soma is not None:
        arrays["soma"] = graph.soma
    if graph.origin is not None:
        tracing, arrays["node_samples"], paths = graph.origin
        arrays |= {"path_samples": paths.samples, "path_bounds": paths.bounds}
        arrays |= vars(tracing) | {"cleanup": json.dumps(dict(tracing.cleanup))}
    with path.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)


def read_npz(path: Path) -> ShapeGraph:
    if not zipfile.is_zipfile(path):
        raise InputError("this is not an .npz archive, or it is cut short.")
    with np.load(path, allow_pickle=False) as file:
        unpacked = sum(entry.file_size for entry in file.zip.infolist())
        require_at_most(unpacked, 2 * MOST_BYTES, "unpacked bytes")
        try:
            return _graph(file)
        except KeyError as error:
            raise InputError(f"{error.args[0]}. A graph needs nodes, edges and curves.") from None


def _graph(file: Mapping[str, np.ndarray]) -> ShapeGraph:
    if int(file.get("format_version", 1)) > FORMAT_VERSION:
        raise InputError("a newer version of sgm-jax wrote this file. Upgrade to read it.")
    nodes = file["nodes"]
    soma = int(checked(file["soma"], "soma", (), below=len(nodes))) if "soma" in file else None
    graph = graph_from_arrays(nodes, file["edges"], file["curves"], soma=soma)
    return replace(graph, origin=_origin(file, graph)) if "points" in file else graph


def _origin(file: Mapping[str, np.ndarray], graph: ShapeGraph) -> Traced:
    points = checked(file["points"], "points", (None, graph.nodes.shape[1]))
    count, ids = len(points), file["ids"]
    tracing = Tracing(
        points=points,
        links=checked(file["links"], "links", (None, 2), below=count),
        radii=checked(file["radii"], "radii", (count,)),
        types=checked(file["types"], "types", (count,)).astype(int),
        ids=ids,
        pinned=checked(file["pinned"], "pinned", (count,)).astype(bool),
        notes=str(file["notes"]),
        cleanup=dict(json.loads(str(file["cleanup"]))),
    )
    nodes = checked(file["node_samples"], "node_samples", (len(graph.nodes),), below=count)
    visits = checked(file["path_samples"], "path_samples", (None,), below=count)
    shape = (len(graph.edges) + 1,)
    paths = Paths(visits, checked(file["path_bounds"], "path_bounds", shape, below=len(visits) + 1))
    whole = paths.sizes.sum() == len(visits) and (paths.sizes >= 2).all()
    if not whole or ids.shape not in ((count,), points.shape):
        raise InputError("the tracing in this file does not fit its graph.")
    return Traced(tracing, nodes, paths)
