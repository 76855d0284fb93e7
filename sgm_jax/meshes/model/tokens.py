"""What the network sees of a shape: samples, described in ways that no rotation changes.

Lengths are in units of the square root of the whole shape's area, also for a part of it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from sgm_jax.geometry.vectors import squared_distances
from sgm_jax.meshes.preprocess.surface import FAR, PATCHES, Sampling
from sgm_jax.runtime.compilation import compiled

# The shipped weights were trained with these.
TOKENS = 640  # samples of a surface
RADII = (0.015, 0.03, 0.06, 0.12)  # of the Gaussian windows that describe each

# A symmetric 6 × 6 matrix is summed as its upper triangle.
_ROWS, _COLUMNS = np.triu_indices(6)
_UNPACK = np.zeros((6, 6), dtype=int)
_UNPACK[_ROWS, _COLUMNS] = _UNPACK[_COLUMNS, _ROWS] = np.arange(len(_ROWS))


class Tokens(NamedTuple):
    """The samples of a `Sampling`, with `scalars` and `vectors` that describe their surrounds."""

    points: Float[Array, "n 3"]
    normals: Float[Array, "n 3"]
    areas: Float[Array, "n"]
    neighbours: Int[Array, "n k"]
    steps: Float[Array, "n k"]
    geodesics: Float[Array, "n m"]
    scalars: Float[Array, "n s"]
    vectors: Float[Array, "n v 3"]

    def mirrored(self) -> "Tokens":
        flip = np.array([-1, 1, 1], dtype=np.float32)
        return self._replace(
            points=self.points * flip, normals=self.normals * flip, vectors=self.vectors * flip
        )


def tokenise(sampling: Sampling, scale: float = 1.0) -> Tokens:
    """Describe the samples as they would be on a surface `scale` times as large."""
    patches = sampling.patches.scaled(scale)
    table = np.zeros((PATCHES, 8), dtype=np.float32)
    table[: len(patches.points)] = np.column_stack(patches[:4])
    points, normals = table[sampling.chosen, :3], table[sampling.chosen, 3:6]
    scalars, vectors = jax.device_get(_describe(points, normals, table))
    # Between separate pieces, a detour somewhat longer than the straight line stands in.
    geodesics = sampling.geodesics * np.float32(scale)
    rows, columns = np.nonzero(sampling.geodesics >= FAR)
    geodesics[rows, columns] = 0.05 + 1.5 * np.linalg.norm(points[rows] - points[columns], axis=1)
    areas = (sampling.areas * scale**2 + 1e-9).astype(np.float32)
    steps = sampling.steps * np.float32(scale)
    fields = (points, normals, areas, sampling.neighbours, steps, geodesics, scalars, vectors)
    return Tokens._make(fields)


def gaussian(squared: Float[Array, "..."], radius: float | Array) -> Float[Array, "..."]:
    """Floored, as denormal numbers slow a CPU down many times."""
    return jnp.exp(-jnp.minimum(squared / (2 * radius**2), 30))


@compiled
def _describe(
    points: Float[Array, "n 3"], normals: Float[Array, "n 3"], patches: Float[Array, "p 8"]
) -> tuple[Float[Array, "n s"], Float[Array, "n v 3"]]:
    """Invariants of the first and second moments of position and normal in Gaussian windows.

    Two more windows see only surface that faces the same way, and so ignore a limb nearby.
    """
    places, areas, boundary = patches[:, :6], patches[:, 6:7], patches[:, 7:]
    products = places[:, _ROWS] * places[:, _COLUMNS]
    moments = jnp.hstack([areas, boundary, areas * places, areas * products])
    windows = [(radius, 0.0) for radius in RADII] + [(radius, 1.5) for radius in RADII[1:3]]
    radii = jnp.array([radius for radius, _ in windows])

    def window_sums(rows: Float[Array, "b 6"]) -> Float[Array, "b w 29"]:
        apart = squared_distances(rows[:, :3], places[:, :3])
        turned = squared_distances(rows[:, 3:], places[:, 3:])
        weights = [
            gaussian(apart + facing * radius**2 * turned, radius) for radius, facing in windows
        ]
        return jnp.stack([jnp.dot(each, moments, precision="highest") for each in weights], axis=1)

    # In blocks that stay in the processor's cache.
    sums = jax.lax.map(window_sums, jnp.hstack([points, normals]).reshape(-1, 32, 6))
    each_window = jax.vmap(_invariants, in_axes=(0, 0, None, None))
    scalars, vectors = jax.vmap(each_window, in_axes=(0, None, 0, 0))(
        sums.reshape(len(points), len(windows), -1), radii, points, normals
    )
    return scalars.reshape(len(points), -1), vectors.reshape(len(points), -1, 3)


def _invariants(
    sums: Float[Array, "29"], radius: Array, point: Float[Array, "3"], normal: Float[Array, "3"]
) -> tuple[Float[Array, "s"], Float[Array, "v 3"]]:
    """One window's description, shifted and scaled to be about zero on a plane."""
    mass = sums[0] + 1e-9
    mean = sums[2:8] / mass
    covariance = sums[8:][_UNPACK] / mass - jnp.outer(mean, mean)
    offset, facing = (mean[:3] - point) / radius, mean[3:]
    spread = covariance[:3, :3] / radius**2
    bending, fanning = covariance[:3, 3:] / radius, covariance[3:, 3:]
    tensors = (spread - (jnp.eye(3) - jnp.outer(normal, normal)) / 2, 2 * bending, 2 * fanning)
    images = [jnp.sum(tensor * normal, axis=1) for tensor in tensors]
    scalars = [
        jnp.log(mass / (2 * jnp.pi * radius**2) + 0.05),
        jnp.tanh(3 * radius * sums[1] / mass),
        jnp.sum(offset * normal),
        jnp.sum(facing * normal) - 0.6,
        jnp.sum(offset * facing),
        jnp.linalg.norm(offset) - 0.4,
        jnp.linalg.norm(facing) - 0.6,
        *(jnp.trace(tensor) - 0.8 for tensor in tensors),
        *(jnp.linalg.norm(tensor) - 0.7 for tensor in tensors),
        *(jnp.sum(image * normal) for image in images),
        *(jnp.sum(tensors[index] * tensors[index - 1]) for index in range(3)),
    ]
    return 2 * jnp.stack(scalars), 2 * jnp.stack([offset, facing, images[0], images[2]])
