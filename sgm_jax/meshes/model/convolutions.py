"""Five graph convolutions, on segment sums.

Each maps features [n, channels] on a `WeightedGraph` to [n, features]. With weights of one they
are the usual operators. An edge of weight zero is absent, which is how graphs are padded.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sgm_jax.geometry.arrays import segment_sum

Operator = Literal["gcn", "chebyshev", "sage", "tag", "feast"]
Features = Float[Array, "n channels"]


class WeightedGraph(NamedTuple):
    """Directed edges: A[receiver, sender] = weight."""

    senders: Int[Array, "e"]
    receivers: Int[Array, "e"]
    weights: Float[Array, "e"]

    def degrees(self, count: int) -> Float[Array, "n"]:
        return segment_sum(self.weights, self.receivers, count)

    def propagate(self, features: Features) -> Features:
        """A H."""
        messages = self.weights[:, None] * features[self.senders]
        return segment_sum(messages, self.receivers, len(features))

    def averaging(self, count: int) -> "WeightedGraph":
        """D⁻¹ A."""
        return self._replace(weights=self.weights / _nonzero(self.degrees(count))[self.receivers])

    def symmetric(self, degrees: Float[Array, "n"]) -> "WeightedGraph":
        """D^-½ A D^-½."""
        scales = jax.lax.rsqrt(_nonzero(degrees))
        return self._replace(weights=scales[self.receivers] * self.weights * scales[self.senders])


def _nonzero(degrees: Float[Array, "n"]) -> Float[Array, "n"]:
    return jnp.where(degrees > 0, degrees, 1)


class GCN(nn.Module):
    """D̃^-½ (A + I) D̃^-½ H W (Kipf and Welling, 2017)."""

    features: int

    @nn.compact
    def __call__(self, inputs: Features, graph: WeightedGraph) -> Features:
        degrees = graph.degrees(len(inputs)) + 1
        mixed = graph.symmetric(degrees).propagate(inputs) + inputs / degrees[:, None]
        return nn.Dense(self.features)(mixed)


class Chebyshev(nn.Module):
    """Σₖ Tₖ(L̂) H Wₖ, with L̂ = 2L / λ_max − I and λ_max = 2 (Defferrard et al., 2016)."""

    features: int
    terms: int = 3

    @nn.compact
    def __call__(self, inputs: Features, graph: WeightedGraph) -> Features:
        graph = graph.symmetric(graph.degrees(len(inputs)))
        terms = [inputs, -graph.propagate(inputs)]
        while len(terms) < self.terms:
            terms.append(-2 * graph.propagate(terms[-1]) - terms[-2])
        return nn.Dense(self.features)(jnp.hstack(terms[: self.terms]))


class SAGE(nn.Module):
    """H W₁ + D⁻¹ A H W₂ (Hamilton et al., 2017)."""

    features: int

    @nn.compact
    def __call__(self, inputs: Features, graph: WeightedGraph) -> Features:
        means = graph.averaging(len(inputs)).propagate(inputs)
        return nn.Dense(self.features)(jnp.hstack([inputs, means]))


class TAG(nn.Module):
    """Σₖ (D^-½ A D^-½)ᵏ H Wₖ, for k from 0 to `hops` (Du et al., 2017)."""

    features: int
    hops: int = 3

    @nn.compact
    def __call__(self, inputs: Features, graph: WeightedGraph) -> Features:
        graph = graph.symmetric(graph.degrees(len(inputs)))
        powers = [inputs]
        for _ in range(self.hops):
            powers.append(graph.propagate(powers[-1]))
        return nn.Dense(self.features)(jnp.hstack(powers))


class FeaSt(nn.Module):
    """The mean over i and its neighbours j of Σₖ qₖ Wₖ hⱼ (Verma et al., 2018).

    q = softmax(uᵀ(hⱼ − hᵢ) + c), taken over the heads k.
    """

    features: int
    heads: int = 4

    @nn.compact
    def __call__(self, inputs: Features, graph: WeightedGraph) -> Features:
        steering = nn.Dense(self.heads, use_bias=False, name="steering")(inputs)
        offsets = self.param("offsets", nn.initializers.normal(0.1), (self.heads,))
        shares = nn.softmax(steering[graph.senders] - steering[graph.receivers] + offsets)
        sums = [
            graph._replace(weights=graph.weights * share).propagate(inputs) + own * inputs
            for share, own in zip(shares.T, nn.softmax(offsets), strict=True)
        ]
        return nn.Dense(self.features)(jnp.hstack(sums) / (graph.degrees(len(inputs)) + 1)[:, None])


OPERATORS: dict[Operator, Callable[[int], nn.Module]] = {
    "gcn": GCN,
    "chebyshev": Chebyshev,
    "sage": SAGE,
    "tag": TAG,
    "feast": FeaSt,
}
