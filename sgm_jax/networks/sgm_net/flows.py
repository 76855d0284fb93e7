"""The default SGM-net's layers: steps of message passing, steered by a node and an edge flow."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sgm_jax.geometry.arrays import take
from sgm_jax.matching.association import Association, Kept
from sgm_jax.matching.belief_propagation import Messages, Wiring, pass_messages

TEMPERATURE = 0.25  # in units of gain; where the untrained layers stay
_LIMIT = 20.0  # on every logarithm, so that products of messages stay within float32
_SCALE = 5.0  # of a logarithm, as a network's input
_OUTPUT_SCALE = 3.0  # outputs are logarithms of weights, which differ by several units


Perceptron = dict[str, Array]
Layers = tuple[Perceptron, Float[Array, "layers 7"]]


class Embedding(NamedTuple):
    """The logarithms of the `Messages`, and what the layers remember besides."""

    offers: Float[Array, "2 links runs"]
    trend: Float[Array, "2 links runs"]  # how the last layer changed the offers
    slot_vacancy: Float[Array, "2 links runs"]  # not a logarithm: the flows leave it alone
    source_vacancy: Float[Array, "pairs runs"]
    target_vacancy: Float[Array, "pairs runs"]
    odds: Float[Array, "pairs runs"]
    memory: Float[Array, "pairs runs"]

    def narrowed(self, kept: Kept, runs: int) -> "Embedding":
        """One run's embedding as the start of several on a part of its association graph."""
        on_links = (values[:, kept.links] for values in self[:3])
        on_pairs = (take(values, kept.pairs) for values in self[3:])
        return Embedding._make(jnp.repeat(values, runs, -1) for values in (*on_links, *on_pairs))


class FirstEmbedding(nn.Module):
    """Messages to start from, guessed from the gains and from each pair's log-probability."""

    width: int

    @nn.compact
    def __call__(self, graph: Association, unit: Array, belief: Float[Array, "pairs"]) -> Embedding:
        belief = _bounded(belief)[:, None]
        ends, gains = take(belief, graph.ends), _bounded(graph.link_gains / unit)[:, None]
        on_links = OneLayer(1, self.width)([gains, ends / _SCALE, ends[::-1] / _SCALE])
        own = _bounded(graph.pair_gains / unit)[:, None]
        on_pairs = OneLayer(2, self.width)([own / 2, belief / _SCALE])
        offers, vacancies = _bounded(gains + on_links[0]), on_pairs - _SCALE
        fresh = jnp.zeros_like(offers), jnp.ones_like(offers)
        return Embedding._make([offers, *fresh, *vacancies, belief, belief / _SCALE])


class LinkOdds(nn.Module):
    """The log odds that each link is in the match."""

    width: int

    @nn.compact
    def __call__(self, graph: Association, unit: Array, state: Embedding) -> Float[Array, "links"]:
        ends, offers = take(state.odds[:, 0], graph.ends), jnp.add(*state.offers[..., 0])
        weaker, gains = jnp.minimum(*ends), _bounded(graph.link_gains / unit)
        features = [gains, *(log / _SCALE for log in (offers, weaker, jnp.maximum(*ends)))]
        return weaker + OneLayer(1, self.width)(features)[0]


class Flows(nn.Module):
    """The parameters of layers that adjust the embedding, and then pass messages once.

    Untrained, they are plain sum-product steps at one temperature. The node flow learns how far
    to trust each pair, and the edge flow each layer's temperature and step length.
    """

    layers: int
    width: int

    @nn.compact
    def __call__(self) -> Layers:
        edge_flow = self.param("edge_flow", nn.initializers.zeros, (self.layers, 7))
        return Perceptrons(self.layers, 6, 4, self.width, name="node_flow")(), edge_flow


def flow(
    layers: Layers,
    wiring: Wiring,
    graph: Association,
    start: Embedding,
    pair_gains: Float[Array, "pairs runs"],
    unit: Float[Array, ""],
) -> Embedding:
    """The embedding after all the layers."""
    pair_gains, link_gains = _bounded(pair_gains / unit), _bounded(graph.link_gains / unit)
    link_gains, real = link_gains[:, None], graph.link_mask[:, None]

    def layer(old: Embedding, parameters: Layers) -> tuple[Embedding, None]:
        node_flow, (momentum, stretch, echo, lean, lift, cooling, bonus) = parameters
        chance = nn.sigmoid(old.odds)
        logs = old.odds, old.source_vacancy, old.target_vacancy
        features = [pair_gains / 2, 2 * chance, old.memory, *(log / _SCALE for log in logs)]
        trust, to_source, to_target, note = perceive(node_flow, features)
        scores = jnp.where(graph.pair_mask[:, None], pair_gains / TEMPERATURE + trust, -1e4)

        # The factors let each of the edge flow's numbers learn at a like pace.
        change = 3 * momentum * old.trend + (stretch * old.offers + echo * old.offers[::-1]) / 2
        offers = _bounded(old.offers + change + 3 * (lean * link_gains + lift))
        weights = _bounded((1 + cooling) * link_gains / TEMPERATURE + 3 * bonus)
        steered = Messages(
            real * jnp.exp(offers),
            old.slot_vacancy,
            jnp.exp(_bounded(old.source_vacancy + to_source, most=2)),
            jnp.exp(_bounded(old.target_vacancy + to_target, most=2)),
            chance,
        )
        new = pass_messages(wiring, steered, scores, real * jnp.exp(weights))
        offers, memory = _log(new.offers), jnp.clip(old.memory + note / 3, -4, 4)
        on_links = offers, offers - old.offers, new.slot_vacancy
        return Embedding._make([*on_links, *map(_log, new[2:]), memory]), None

    return jax.lax.scan(jax.checkpoint(layer, prevent_cse=False), start, layers)[0]


def _bounded(logarithms: Array, most: float = _LIMIT) -> Array:
    return jnp.clip(logarithms, -_LIMIT, most)


def _log(weights: Array) -> Array:
    return jnp.minimum(jnp.log(weights + 2e-9), _LIMIT)


class Perceptrons(nn.Module):
    """The parameters of one perceptron for each layer, along a leading axis.

    The layers share their two matrices, and each has its own biases and its own linear shortcut.
    Untrained, every output is zero.
    """

    layers: int
    inputs: int
    outputs: int
    width: int

    @nn.compact
    def __call__(self) -> Perceptron:
        zeros, spread = nn.initializers.zeros, nn.initializers.normal(1.5 * self.inputs**-0.5)
        hidden = self.param("hidden", spread, (self.width, self.inputs))
        out = self.param("out", zeros, (self.outputs, self.width))
        return {
            "hidden": jnp.broadcast_to(hidden, (self.layers, *hidden.shape)),
            "out": jnp.broadcast_to(out, (self.layers, *out.shape)),
            "bias": self.param("bias", zeros, (self.layers, self.width, 1)),
            "shortcut": self.param("shortcut", zeros, (self.layers, self.outputs, self.inputs)),
            "offset": self.param("offset", zeros, (self.layers, self.outputs, 1)),
        }


class OneLayer(nn.Module):
    """A single perceptron, applied."""

    outputs: int
    width: int

    @nn.compact
    def __call__(self, features: Sequence[Array]) -> Float[Array, "outputs ..."]:
        layers = Perceptrons(1, len(features), self.outputs, self.width, name="layers")()
        return perceive({name: values[0] for name, values in layers.items()}, features)


def perceive(layer: Perceptron, features: Sequence[Array]) -> Float[Array, "outputs ..."]:
    """One layer's outputs for features that broadcast together."""
    stacked = jnp.stack(jnp.broadcast_arrays(*features))
    inputs = stacked.reshape(len(features), -1)
    hidden = jnp.maximum(layer["hidden"] @ inputs + layer["bias"], 0)
    outputs = layer["out"] @ hidden + layer["shortcut"] @ inputs + layer["offset"]
    return _OUTPUT_SCALE * outputs.reshape(-1, *stacked.shape[1:])
