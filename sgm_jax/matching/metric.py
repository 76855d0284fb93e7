"""The settings of the graph distance d_g. The command reads them without loading JAX."""

from typing import Literal, NamedTuple

from sgm_jax.errors import InputError

Effort = Literal["fast", "default", "best"]


class Metric(NamedTuple):
    """d_g = λ (Σ matched d_e + Σ unmatched ‖q‖) + (1 − λ) (Σ matched ‖u − u'‖ + ε · unmatched).

    Both fields are traced, so changing them compiles nothing.
    """

    edge_weight: float = 0.5  # λ
    null_cost: float = 0.25  # ε, for graphs of RMS radius 1


def checked_metric(edge_weight: float, null_cost: float) -> Metric:
    """A metric from a user's numbers."""
    if not 0 <= edge_weight <= 1:
        raise InputError(f"The edge weight λ must be from 0 to 1, not {edge_weight}.")
    if not 0 <= null_cost <= 1000:
        raise InputError(f"The null cost ε must be from 0 to 1000, not {null_cost}.")
    return Metric(float(edge_weight), float(null_cost))
