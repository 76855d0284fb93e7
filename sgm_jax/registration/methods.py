"""The ways of matching that `register` knows by name."""

from pathlib import Path

from sgm_jax.errors import InputError
from sgm_jax.matching.solver import Effort, Method, default_method

METHODS = ("default", "sgm-net", "fgm", "ngm", "pca-gm", "cie-h")


def find_method(
    name: str, *, weights: str | Path | None, effort: Effort, size: int, dimensions: int
) -> Method:
    """The method of this name, for graphs of up to `size` nodes.

    Weights know their own network, so with them "default" stands for that one. The other methods
    are imported late, because flax and SciPy's solvers load slowly.
    """
    if name not in METHODS:
        raise InputError(f"method is '{name}', but must be one of: {', '.join(METHODS)}.")
    if name == "default" and weights is None:
        return default_method(effort, size)
    if name == "fgm":
        from sgm_jax.networks.baselines.fgm import PATHS, follow_path

        if weights is not None:
            raise InputError("fgm learns nothing, so it takes no weights.")
        return Method(follow_path, PATHS[effort], exact=True, sweeps=2)

    from sgm_jax.networks.catalogue import learned_method

    return learned_method(None if name == "default" else name, weights, effort, dimensions)
