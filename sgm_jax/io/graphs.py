"""Read and write shape graphs, in the format that a file's name says."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sgm_jax.errors import MOST_BYTES, MOST_NODES, InputError, require_at_most
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import only_types
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import Tracing, parse_types
from sgm_jax.io.listing import list_files, read_all, short_names
from sgm_jax.io.npz import read_npz, write_npz
from sgm_jax.io.swc import read_swc, write_swc
from sgm_jax.runtime.files import atomic_file

if TYPE_CHECKING:
    from sgm_jax.graphs.skeleton.masks import Mask

_IMAGE_SUFFIXES = (".png", ".gif", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".pbm")
_TIFF_SUFFIXES = (".tif", ".tiff")
MASK_SUFFIXES = (*_IMAGE_SUFFIXES, *_TIFF_SUFFIXES)
GRAPH_SUFFIXES = (".swc", ".eswc", ".npz", ".mat", *MASK_SUFFIXES)
Types = str | Iterable[str | int]


def load_graph(
    path: str | PathLike[str],
    *,
    only: Types | None = None,
    spacing: Sequence[float] | None = None,
    prune: float = 1,
) -> ShapeGraph:
    """Read a tracing, a mask or a stack as a graph, in the file's own coordinates and units.

    Args:
        path: An SWC, `.npz` or `.mat` file, or an image. `FILE.mat:G1` names one graph.
        only: The branch types or mask colours to keep, such as `"dendrite"` or `"red,green"`.
        spacing: The sides x, y(, z) of a mask's pixel, in place of what the file says.
        prune: A mask's twigs go if shorter than this many widths of the vessel they leave.
    """
    return load_graph_and_mask(Path(path), only=only, spacing=spacing, prune=prune)[0]


def load_graph_and_mask(
    path: Path, *, only: Types | None, spacing: Sequence[float] | None, prune: float
) -> tuple[ShapeGraph, "Mask | None"]:
    """`load_graph`, and the mask too if the file is one."""
    wanted, (file, name) = None if only is None else parse_types(only), _split_name(path)
    if not 0 <= prune < np.inf:
        raise InputError(f"prune is {prune}, but must be 0 or more.")
    with _reading(file):
        if file.suffix.lower() in MASK_SUFFIXES:
            from sgm_jax.graphs.skeleton.centre_lines import trace_mask
            from sgm_jax.io.images import read_mask

            mask = read_mask(file, wanted, spacing)
            return _limited_graph(trace_mask(mask, prune=prune)), mask
        if spacing is not None:
            raise InputError("a spacing is for masks, and this file has its own coordinates.")
        graph = _read_vectors(file, name)
        if wanted is not None:
            graph = graph_of(only_types(graph.tracing, wanted), graph.curves.shape[1])
        return graph, None


def load_graphs(
    places: Iterable[str | PathLike[str]], **options: Any
) -> tuple[list[str], list[ShapeGraph]]:
    """The short names and the graphs of files and folders, with the options of `load_graph`."""
    files = list_files(map(Path, places), GRAPH_SUFFIXES)
    return graph_names(files), read_graphs(files, **options)


def read_graphs(files: Sequence[Path], **options: Any) -> list[ShapeGraph]:
    """The graph of each file. Images are thinned side by side; stacks would fill the memory."""
    flat = all(file.suffix.lower() in _IMAGE_SUFFIXES for file in files)
    threads = min(os.cpu_count() or 1, 4) if flat else 1
    masks = [file for file in files if file.suffix.lower() in MASK_SUFFIXES]

    def read(file: Path) -> ShapeGraph:
        beside_masks = masks and file not in masks
        return load_graph(file, **(options | {"spacing": None} if beside_masks else options))

    return read_all(files, read, threads=threads)


def graph_names(files: Iterable[Path]) -> list[str]:
    """`short_names`, in which `pair.mat:G1` is `pair:G1`."""
    parts = map(_split_name, files)
    return short_names(
        file.with_stem(f"{file.stem}:{name}") if name else file for file, name in parts
    )


def named_graphs(path: Path) -> list[Path]:
    """`FILE.mat:NAME` for each graph in a .mat file. Any other path stands for itself."""
    if path.suffix.lower() != ".mat":
        return [path]
    from sgm_jax.io.mat import mat_graphs

    with _reading(path):
        return [path.with_name(f"{path.name}:{name}") for name in mat_graphs(path)]


def save_graph(graph: ShapeGraph, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a graph as `.npz`, or a tree as `.swc`, with its whole tracing."""
    path = Path(path)
    if path.suffix.lower() not in (".npz", ".swc"):
        raise InputError(f"{path}: a graph is written as .npz or .swc.")
    with atomic_file(path, overwrite=overwrite) as scratch:
        if path.suffix.lower() == ".npz":
            write_npz(graph, scratch)
        else:
            write_swc(graph.tracing, scratch)


def _read_vectors(file: Path, name: str | None) -> ShapeGraph:
    match file.suffix.lower():
        case ".swc" | ".eswc":
            return _limited_graph(read_swc(file))
        case ".npz":
            return read_npz(file)
        case ".mat":
            from sgm_jax.io.mat import read_mat

            return _limited_graph(read_mat(file, name))
    raise InputError(f"a graph's file ends in one of {', '.join(GRAPH_SUFFIXES)}.")


def _split_name(path: Path) -> tuple[Path, str | None]:
    named = re.fullmatch(r"(.+\.mat):([\w.]+)", path.name, re.IGNORECASE)
    return (path.with_name(named[1]), named[2]) if named else (path, None)


def _limited_graph(tracing: Tracing) -> ShapeGraph:
    require_at_most(np.sum(tracing.degrees != 2), MOST_NODES, "nodes")
    return graph_of(tracing)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Check a file's size, and name it in whatever goes wrong: decoders raise all sorts."""
    try:
        if path.is_dir():
            raise InputError("this is a folder. Name one file.")
        size = path.stat().st_size
        if path.suffix.lower() not in _TIFF_SUFFIXES:  # which are read a few slices at a time
            require_at_most(size, MOST_BYTES, "bytes")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read this file.") from None
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"{path}: this file is damaged, or not what its name says ({cause})."
        ) from error
