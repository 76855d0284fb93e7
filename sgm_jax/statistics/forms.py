"""A specimen as it is compared, whatever its pose, handedness and numbering."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.graphs.canonical import frame_of, prepare
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.statistics.backbone import outline
from sgm_jax.statistics.settings import Settings

_OUTLINE_POINTS = 9  # a piece of an outline is shorter and straighter than a whole branch


class Form(NamedTuple):
    """Graphs in one frame, on the principal axes of the first. Mirror images have the same ones."""

    graphs: list[ShapeGraph]
    axes: Float[np.ndarray, "k k"]  # orthogonal; from the form back to the file's directions
    sources: list[ShapeGraph]  # the same graphs, in the file's coordinates

    @property
    def graph(self) -> ShapeGraph:
        return self.graphs[0]

    @property
    def rank(self) -> tuple[int, list[float]]:
        """Puts forms in an order that depends on their shapes alone."""
        return len(self.graph.nodes), self.graph.nodes[:4].round(4).ravel().tolist()

    @property
    def handedness(self) -> int:
        return int(np.sign(np.linalg.det(self.axes)))

    def flipped(self) -> "Form":
        sources = [source.mapped(mirrored) for source in self.sources]
        return Form(self.graphs, mirrored(self.axes.T).T, sources)


def form_of(graph: ShapeGraph, settings: Settings) -> Form:
    """The whole graph for the raw measure, and for the shape measure a fine and a coarse outline.

    Where one outline happens to cut two like shapes in unlike ways, the other seldom does.
    """
    sources = [graph]
    if settings.measure == "shape":
        points = settings.points or _OUTLINE_POINTS
        sources = [outline(graph, nodes, points) for nodes in settings.outline_nodes]
    upright = prepare(sources[0], upright=True)
    axes, frame = upright.axes.copy(), frame_of(sources[0], settings.unit)
    axes[:, -1] *= -1 if np.sum(upright.graph.curves[..., -1] ** 3) < 0 else 1

    def framed(source: ShapeGraph) -> ShapeGraph:
        nodes, curves = (frame.inward(points) @ axes for points in (source.nodes, source.curves))
        ordered = prepare(ShapeGraph(nodes, source.edges, curves, source.soma))
        return ordered.graph.mapped(ordered.frame.outward)

    return Form([framed(source) for source in sources], axes, sources)


def sample(forms: Sequence[Form], count: int) -> Int[np.ndarray, " chosen"]:
    """Up to `count` forms, drawn by their shapes: a new specimen changes at most one of them."""
    lots = [digest(np.array(form.rank[1]) + 0.0) for form in forms]  # adding 0 turns -0 into 0
    return np.argsort(lots, kind="stable")[:count]


def mirrored(points: Float[np.ndarray, "*shape k"]) -> Float[np.ndarray, "*shape k"]:
    """Left and right swapped: x changes sign."""
    return points * np.array([-1, 1, 1])[: points.shape[-1]]


def digest(*parts: np.ndarray | bytes) -> np.uint64:
    """64 bits that stand for the contents."""
    data = b"".join(part if isinstance(part, bytes) else part.tobytes() for part in parts)
    return np.frombuffer(hashlib.blake2b(data, digest_size=8).digest(), np.uint64)[0]
