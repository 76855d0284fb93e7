"""The networks by name, and trained ones as methods for `register`."""

import functools
import importlib
from pathlib import Path

import jax

from sgm_jax.errors import InputError
from sgm_jax.matching.metric import Effort
from sgm_jax.matching.solver import Method
from sgm_jax.networks.matcher import Matcher, Solve
from sgm_jax.runtime.weights import Weights, load_weights, weights_file

SHIPPED = Path(__file__).parent / "trained"

# Each is imported when it is asked for: the baselines load SciPy's solvers, which is slow.
_NETWORKS = {
    ("sgm-net", "default"): ("sgm_net.network", "SgmNet"),
    ("sgm-net", "paper"): ("paper.network", "PaperNet"),
    ("ngm", "default"): ("baselines.learned", "Ngm"),
    ("pca-gm", "default"): ("baselines.learned", "PcaGm"),
    ("cie-h", "default"): ("baselines.learned", "CieH"),
}


@functools.cache
def network_for(method: str, preset: str = "default", width: int | None = None) -> Matcher:
    """The network of a learned method, at its usual width unless another is given."""
    if (method, preset) not in _NETWORKS:
        known = ", ".join(f"{name} ({kind})" for name, kind in _NETWORKS)
        raise InputError(f"There is no network '{method}' with preset '{preset}'. Try: {known}.")
    module, name = _NETWORKS[method, preset]
    network = getattr(importlib.import_module(f"sgm_jax.networks.{module}"), name)
    return network() if width is None else network(width=width)


def learned_method(
    name: str | None, weights: str | Path | None, effort: Effort, dimensions: int
) -> Method:
    """A trained network as a `Method`, by default with the shipped weights of that name.

    `method.solve(problem, key, method.parameters)` is a pure function.
    """
    file = weights_file(SHIPPED / f"{name}-{dimensions}d.npz" if weights is None else weights)
    parameters, settings = _loaded(file.absolute(), file.stat().st_mtime_ns)
    if "preset" not in settings:
        raise InputError(f"{weights} holds no weights for graphs. `sgm train graphs` makes them.")
    if name not in (None, settings["method"]):
        raise InputError(f"{weights} holds weights for {settings['method']}, not for {name}.")
    network = network_for(settings["method"], settings["preset"], settings["width"])
    if network.sees_coordinates and settings["dimensions"] != dimensions:
        trained = f"{settings['method']} was trained on {settings['dimensions']}D graphs"
        raise InputError(f"{weights}: this {trained}, and these are {dimensions}D.")
    sweeps = 2 if effort == "fast" else 6
    memory = 250 + 60 * network.width  # a few layers over all pairs of arcs
    return Method(
        Solve(network), (parameters, network.draws[effort]), network.exact, sweeps, memory=memory
    )


@functools.lru_cache(maxsize=16)
def _loaded(file: Path, changed: int) -> Weights:
    """The weights on the device. The time of change tells a file from its later versions."""
    parameters, settings = load_weights(file)
    return Weights(jax.device_put(parameters), settings)
