"""The network that gives the tokens of two shapes features that agree where they correspond."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sgm_jax.geometry.vectors import squared_distances
from sgm_jax.meshes.model.convolutions import OPERATORS, Features, Operator, WeightedGraph
from sgm_jax.meshes.model.tokens import Tokens, gaussian

_SMALL = nn.initializers.variance_scaling(0.1, "fan_in", "normal")

# In √area. The shipped weights were trained with these.
LOCAL_RADIUS = 0.04  # of the convolution between neighbours
GEODESIC_RADII = (0.1, 0.26)  # of the averages along the surface
EUCLIDEAN_RADIUS = 0.11  # of that through space, which crosses holes and gaps
LONGEST_PATH = 3.0  # longer ones are cut to this


class Gradient(NamedTuple):
    """Takes values at the tokens to their tangent gradients."""

    neighbours: Int[Array, "n k"]
    weights: Float[Array, "2 n k"]

    def __call__(self, values: Float[Array, "n c"]) -> Float[Array, "2*n c"]:
        columns = zip(self.neighbours.T, jnp.moveaxis(self.weights, 2, 0), strict=True)
        terms = [weights[..., None] * values[neighbour] for neighbour, weights in columns]
        return sum(terms[1:], terms[0]).reshape(-1, values.shape[1])


class Geometry(NamedTuple):
    """Everything about one shape that does not depend on the network's parameters.

    Tangent vectors are held as two coordinates in a right-handed frame about each normal,
    with the first coordinates of all tokens above the second.

    Attributes:
        graph: Each token's neighbours, weighted by nearness and area.
        gradient: Takes values at the tokens to their tangent gradients.
        blurs: Each takes values at the anchors to their local means at the tokens.
        slopes: The same, to the tangent gradients of those means.
        geodesics: Distances from tokens to anchors.
        scalars: The inputs that rotation leaves alone.
        tangents: The inputs that are tangent vectors.
    """

    graph: WeightedGraph
    gradient: Gradient
    blurs: tuple[Float[Array, "n m"], ...]
    slopes: tuple[Float[Array, "2*n m"], ...]
    geodesics: Float[Array, "n m"]
    scalars: Float[Array, "n s"]
    tangents: Float[Array, "2*n v"]


def _standardised(features: Features, floor: float = 1e-5) -> Features:
    return features * jax.lax.rsqrt(jnp.mean(features**2, axis=-1, keepdims=True) + floor)


class SurfaceBlock(nn.Module):
    """Mixes each token's features with its surroundings, from its neighbours to a whole limb.

    It also takes dot and cross products of tangent gradients. A mirror changes the sign of a
    cross product, and that is how the network tells left from right.
    """

    operator: Operator

    @nn.compact
    def __call__(self, features: Features, geometry: Geometry) -> Features:
        width, anchors = features.shape[1], geometry.geodesics.shape[1]
        inputs = _standardised(features)
        near = OPERATORS[self.operator](width // 3)(nn.Dense(width // 3)(inputs), geometry.graph)
        at_anchors = jnp.hstack([inputs[:anchors], near[:anchors]])
        sent = jnp.split(nn.Dense(width, use_bias=False)(at_anchors), 3, axis=1)
        wide = [blur @ part for blur, part in zip(geometry.blurs, sent, strict=True)]

        half = width // 6
        tangents = [geometry.tangents, geometry.gradient(4 * LOCAL_RADIUS * near[:, :half])]
        tangents += [
            slope @ part[:, :half] for slope, part in zip(geometry.slopes, sent, strict=True)
        ]
        mixed = nn.Dense(2 * width // 3, use_bias=False)(jnp.hstack(tangents))
        (ax, bx), (ay, by) = (jnp.split(axis, 2, axis=1) for axis in jnp.split(mixed, 2))
        products = _standardised(jnp.hstack([ax * bx + ay * by, ax * by - ay * bx]), floor=0.01)

        hidden = nn.Dense(5 * width // 3)(jnp.hstack([inputs, near, *wide, products]))
        return features + nn.Dense(width, use_bias=False, kernel_init=_SMALL)(nn.relu(hidden))


class Attention(nn.Module):
    """Every token attends to a shape's anchors: its own shape's, or the other one's.

    Within a shape, each head learns how much to prefer anchors that are near or far.
    """

    heads: int = 2
    size: int = 32

    @nn.compact
    def __call__(
        self,
        features: Features,
        anchors: Float[Array, "m channels"],
        geodesics: Float[Array, "n m"] | None = None,
    ) -> Features:
        inner = self.heads * self.size
        queries = nn.Dense(inner, use_bias=False)(_standardised(features))
        pairs = nn.Dense(2 * inner, use_bias=False)(_standardised(anchors))
        keys, values = jnp.split(pairs, 2, axis=1)
        messages = []
        for head in range(self.heads):
            own = slice(head * self.size, (head + 1) * self.size)
            # Standardised queries and keys bound the scores, so their exponential is safe.
            scores = (
                _standardised(queries[:, own]) @ _standardised(keys[:, own]).T * (10 / self.size)
            )
            if geodesics is not None:
                reach = self.param(f"reach_{head}", nn.initializers.constant(0.5 * head), ())
                scores -= 10 * jnp.tanh(reach) * geodesics
            weights = jnp.exp(scores)
            messages.append(weights @ values[:, own] / weights.sum(axis=1, keepdims=True))
        output = nn.Dense(features.shape[1], use_bias=False, kernel_init=_SMALL)
        return features + output(jnp.hstack(messages))


class MeshNetwork(nn.Module):
    """Surface blocks with self-attention on each shape, then with cross-attention between them.

    Attributes:
        operator: The graph convolution between neighbouring tokens.
        width: Channels per token, a multiple of 6.
        own_blocks: Blocks before the shapes see each other. Self-attention follows every second.
        cross_blocks: Blocks that each start with cross-attention.
        features: The length of the unit vector that each token gets.
    """

    operator: Operator = "sage"
    width: int = 96
    own_blocks: int = 4
    cross_blocks: int = 2
    features: int = 48

    def setup(self) -> None:
        self.embedding = nn.Sequential(
            [nn.Dense(4 * self.width // 3), nn.relu, nn.Dense(self.width)]
        )
        self.own = [SurfaceBlock(self.operator) for _ in range(self.own_blocks)]
        self.self_attention = [Attention() for _ in range(self.own_blocks // 2)]
        self.cross_attention = [Attention() for _ in range(self.cross_blocks)]
        self.shared = [SurfaceBlock(self.operator) for _ in range(self.cross_blocks)]
        self.head = nn.Dense(self.features, use_bias=False)

    def __call__(self, source: Tokens, target: Tokens) -> tuple[Features, Features]:
        return self.compare(self.encode(source), self.encode(target))

    def encode(self, tokens: Tokens) -> tuple[Features, Geometry]:
        """What can be worked out from one shape alone."""
        geometry = geometry_of(tokens)
        features = self.embedding(geometry.scalars)
        for index, block in enumerate(self.own):
            features = block(features, geometry)
            if index % 2 == 0 and index // 2 < len(self.self_attention):
                anchors = features[: geometry.geodesics.shape[1]]
                features = self.self_attention[index // 2](features, anchors, geometry.geodesics)
        return features, geometry

    def compare(
        self, source: tuple[Features, Geometry], target: tuple[Features, Geometry]
    ) -> tuple[Features, Features]:
        """Unit features for two encoded shapes."""
        (one, one_geometry), (other, other_geometry) = source, target
        one_anchors, other_anchors = (side[1].geodesics.shape[1] for side in (source, target))
        for attention, block in zip(self.cross_attention, self.shared, strict=True):
            one, other = (
                block(attention(one, other[:other_anchors]), one_geometry),
                block(attention(other, one[:one_anchors]), other_geometry),
            )
        return self._unit_features(one), self._unit_features(other)

    def _unit_features(self, features: Features) -> Features:
        return _standardised(self.head(_standardised(features))) / self.features**0.5


def geometry_of(tokens: Tokens) -> Geometry:
    anchors = tokens.geodesics.shape[1]
    geodesics = jnp.minimum(tokens.geodesics, LONGEST_PATH)
    apart = squared_distances(tokens.points, tokens.points[:anchors])
    facing = 2.3 - squared_distances(tokens.normals, tokens.normals[:anchors]) / 2
    kernels = [gaussian(geodesics**2, radius) for radius in GEODESIC_RADII]
    kernels.append(gaussian(apart, EUCLIDEAN_RADIUS) * facing)
    radii = (*GEODESIC_RADII, EUCLIDEAN_RADIUS)
    blurs = tuple(kernel / kernel.sum(axis=1, keepdims=True) for kernel in kernels)

    frames = _tangent_frames(tokens.normals)
    gradient = _gradient(tokens, frames)
    slopes = tuple(4 * radius * gradient(blur) for blur, radius in zip(blurs, radii, strict=True))

    drifts = [
        2 * (blur @ tokens.points[:anchors] - tokens.points) / radius
        for blur, radius in zip(blurs, radii, strict=True)
    ]
    wide = jnp.stack(drifts + [2 * blur @ tokens.normals[:anchors] for blur in blurs], axis=1)
    masses = [
        2 * jnp.log(kernel.mean(axis=1) * tokens.areas.sum() / (5 * radius**2) + 0.02)
        for kernel, radius in zip(kernels, radii, strict=True)
    ]
    scalars = jnp.column_stack(
        [
            tokens.scalars,
            jnp.sum(wide * tokens.normals[:, None], axis=-1),
            jnp.linalg.norm(wide, axis=-1) - 1,
            *masses,
            4 * geodesics.mean(axis=1) - 2,
        ]
    )
    vectors = jnp.concatenate([tokens.vectors, wide], axis=1)
    tangents = jnp.concatenate([jnp.sum(vectors * axis[:, None], axis=-1) for axis in frames])
    graph = _local_graph(tokens)
    return Geometry(graph, gradient, blurs, slopes, geodesics, scalars, tangents)


def _local_graph(tokens: Tokens) -> WeightedGraph:
    """Edges from the six nearest neighbours, about as many as a vertex of a mesh has."""
    senders, steps = tokens.neighbours[:, 1:7], tokens.steps[:, 1:7]
    weights = gaussian(steps**2, LOCAL_RADIUS) * tokens.areas[senders] / tokens.areas.mean()
    receivers = jnp.repeat(jnp.arange(len(senders)), senders.shape[1])
    return WeightedGraph(senders.ravel(), receivers, weights.ravel())


def _tangent_frames(normals: Float[Array, "n 3"]) -> Float[Array, "2 n 3"]:
    helper = jnp.where(jnp.abs(normals[:, :1]) < 0.7, jnp.eye(3)[0], jnp.eye(3)[1])
    first = jnp.cross(normals, helper)
    first /= jnp.linalg.norm(first, axis=1, keepdims=True) + 1e-9
    return jnp.stack([first, jnp.cross(normals, first)])


def _gradient(tokens: Tokens, frames: Float[Array, "2 n 3"]) -> Gradient:
    """Damped least squares of a plane through each token and its neighbours."""
    spacing = tokens.areas.mean()
    offsets = tokens.points[tokens.neighbours] - tokens.points[:, None]
    x, y = jnp.sum(offsets * frames[:, :, None], axis=-1)
    facing = jnp.sum(tokens.normals[tokens.neighbours] * tokens.normals[:, None], axis=-1)
    weights = gaussian(tokens.steps**2, jnp.sqrt(1.5 * spacing)) * (1.05 + facing)
    weights /= weights.sum(axis=1, keepdims=True)
    xx, xy, yy = (jnp.sum(weights * z, axis=1, keepdims=True) for z in (x * x, x * y, y * y))
    xx, yy = xx + 0.05 * spacing, yy + 0.05 * spacing
    rows = weights * jnp.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy**2)
    return Gradient(tokens.neighbours, rows.at[:, :, 0].add(-rows.sum(axis=2)))
