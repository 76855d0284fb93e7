"""Points that are spread evenly, and points that are nearest."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.geometry.arrays import AnyArray, namespace, put, repeat
from sgm_jax.geometry.vectors import safe_sqrt, squares

GOLDEN = (1 + 5**0.5) / 2


def golden_shares(count: int) -> Float[np.ndarray, " count"]:
    """Numbers from 0 to 1, of which any leading part is evenly spread: multiples of φ, modulo 1."""
    return (np.arange(0.5, count) * GOLDEN % 1).astype(np.float32)


def farthest_points(
    distances_from: Callable[[AnyArray], Float[AnyArray, " n"]], first: AnyArray, count: int
) -> Int[AnyArray, " count"]:
    """After the first point, always the one farthest from those before it (Gonzalez, 1985)."""
    xp, gaps = namespace(first), distances_from(first)
    numbers = xp.arange(len(gaps), dtype=xp.int32)

    def step(index: int, state: tuple[AnyArray, AnyArray]) -> tuple[AnyArray, AnyArray]:
        gaps, chosen = state
        latest = xp.max(xp.where(gaps == gaps.max(), numbers, 0))  # XLA's argmax is far slower
        return xp.minimum(gaps, distances_from(latest)), put(chosen, index + 1, latest)

    return repeat(xp, count - 1, step, (gaps, xp.full(count, first, xp.int32)))[1]


def nearest_neighbours(
    queries: Float[AnyArray, "q k"],
    points: Float[AnyArray, "n k"],
    count: int = 1,
    *,
    real: Bool[AnyArray, " n"] | bool = True,
    slack: float = 0.0,
) -> tuple[Float[AnyArray, "q count"], Int[AnyArray, "q count"]]:
    """The distances to the `count` nearest points of each query, and their numbers.

    The host uses a k-d tree, which may miss by a share `slack`. A device compares all pairs, and
    puts the padding, which is not `real`, last.
    """
    xp = namespace(queries, points)
    if xp is np:
        from scipy.spatial import KDTree

        return KDTree(points, balanced_tree=False).query(queries, range(1, count + 1), eps=slack)
    from jax.lax import top_k

    closeness, nearest = top_k(xp.where(real, -squares(queries[:, None] - points), -xp.inf), count)
    return safe_sqrt(-closeness), nearest


def nearest_points(
    queries: Float[np.ndarray, "q k"], points: Float[np.ndarray, "n k"], slack: float = 0.0
) -> Int[np.ndarray, " q"]:
    return nearest_neighbours(queries, points, slack=slack)[1][:, 0]
