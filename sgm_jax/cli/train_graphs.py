"""`sgm train graphs`, which is also `python -m train.sgm`."""

from pathlib import Path
from typing import Annotated

import tyro

from sgm_jax.runtime.devices import Cluster, is_leader, join_cluster
from sgm_jax.training.recipes import Recipe


def run(
    *,
    out: Path,
    data: Path | None = None,
    recipe: Annotated[Recipe, tyro.conf.arg(name="")] = Recipe(),  # noqa: B008
    cluster: Annotated[Cluster, tyro.conf.arg(name="")] = Cluster(),  # noqa: B008
) -> None:
    """Train SGM-net or one of its baselines. The same command resumes a run that was cut short.

    Args:
        out: The folder for the weights, checkpoints, metrics.jsonl and curves.png.
        data: A folder of tracings or masks, with no labels. Without it, graphs are made up.
        recipe: The network and its schedule.
        cluster: For training on several machines.
    """
    from sgm_jax.io.graphs import load_graphs
    from sgm_jax.reports.training import plot_training_curves
    from sgm_jax.training.graphs import train_graphs

    recipe.check()
    join_cluster(cluster)
    graphs = None if data is None else load_graphs([data])[1]
    train_graphs(out, graphs, recipe, plot=plot_training_curves)
    if is_leader():
        print(f"The best weights are in {out}. Use them with `sgm match --weights {out}`.")
