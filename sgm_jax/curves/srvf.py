"""The square-root velocity function (SRVF) of a polyline, and its inverse.

q(t) = c′(t) / √‖c′(t)‖. See Srivastava and Klassen, Functional and Shape Data Analysis (2016).
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from sgm_jax.geometry.arrays import widened
from sgm_jax.geometry.vectors import norms, safe_sqrt


def srvf(curve: Float[Array, "*batch points k"]) -> Float[Array, "*batch points-1 k"]:
    """q = chord / √‖chord‖ for each segment, so that ‖q‖² is the curve's length."""
    chords = jnp.diff(widened(curve), axis=-2)
    roots = safe_sqrt(norms(chords))[..., None]
    return chords / jnp.where(roots > 0, roots, 1)


def curve_of(velocity: Float[Array, "*batch segments k"]) -> Float[Array, "*batch segments+1 k"]:
    """The polyline that starts at the origin and has this SRVF."""
    chords = widened(velocity) * norms(widened(velocity))[..., None]
    return jnp.cumulative_sum(chords, axis=-2, include_initial=True)


def reverse(velocity: Float[Array, "*batch segments k"]) -> Float[Array, "*batch segments k"]:
    """The SRVF of the same curve, walked from its other end."""
    return -velocity[..., ::-1, :]


def srvf_norm(velocity: Float[Array, "*batch segments k"]) -> Float[Array, "*batch"]:
    """‖q‖, which is the elastic distance from the curve to no curve at all."""
    return safe_sqrt(jnp.sum(velocity**2, axis=(-2, -1)))
