"""Lengths, directions and distances of vectors on the last axis. Their gradient at zero is zero."""

import numpy as np
from jaxtyping import Float

from sgm_jax.geometry.arrays import AnyArray, matmul, namespace


def safe_sqrt(squares: Float[AnyArray, "*shape"]) -> Float[AnyArray, "*shape"]:
    """The square root, with anything below zero taken as zero."""
    xp = namespace(squares)
    if xp is np:
        return np.sqrt(np.maximum(squares, 0))
    positive = squares > 0
    return xp.where(positive, xp.sqrt(xp.where(positive, squares, 1)), 0)


def dots(
    first: Float[AnyArray, "*shape k"], second: Float[AnyArray, "*shape k"]
) -> Float[AnyArray, "*shape"]:
    """Inner products over the last axis, which is short."""
    xp = namespace(first, second)
    if xp is np:
        return np.einsum("...k,...k->...", first, second)
    # Written out, the sum fuses with its neighbours; a reduction over 2 or 3 values does not.
    parts = (xp.unstack(xp.asarray(side), axis=-1) for side in (first, second))
    return sum(own * other for own, other in zip(*parts, strict=True))


def squares(vectors: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape"]:
    return dots(vectors, vectors)


def norms(vectors: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape"]:
    return safe_sqrt(squares(vectors))


def directions(vectors: Float[AnyArray, "*shape k"]) -> Float[AnyArray, "*shape k"]:
    """Unit vectors. A zero vector stays zero."""
    return vectors / namespace(vectors).maximum(norms(vectors), 1e-30)[..., None]


def turn(matrices: Float[AnyArray, "... j k"], vectors: Float[AnyArray, "... k"]) -> AnyArray:
    """Each matrix times its vector. Leading axes broadcast."""
    if matrices.ndim == 2 and namespace(matrices, vectors) is np:
        return vectors @ matrices.T
    return dots(matrices, vectors[..., None, :])


def squared_distances(
    first: Float[AnyArray, "n k"], second: Float[AnyArray, "m k"]
) -> Float[AnyArray, "n m"]:
    """|a|² − 2a·b + |b|², as one matrix product."""
    xp = namespace(first, second)
    own, other = xp.sum(first**2, axis=1), xp.sum(second**2, axis=1)
    left = xp.column_stack([-2 * first, own, xp.ones_like(own)])
    return matmul(left, xp.column_stack([second, xp.ones_like(other), other]).T)
