"""`sgm train graphs` and `train meshes`, which are also `python -m train.sgm` and `train.mesh`."""

from pathlib import Path
from typing import Annotated

import tyro

from sgm_jax.cli.options import ALONE, ClusterOptions
from sgm_jax.runtime.cluster import join_cluster
from sgm_jax.runtime.devices import is_leader
from sgm_jax.training.recipes import MeshRecipe, Recipe


def run_train_graphs(
    *,
    out: Path,
    data: Path | None = None,
    recipe: Annotated[Recipe, tyro.conf.arg(name="")] = Recipe(),  # noqa: B008
    cluster: ClusterOptions = ALONE,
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


def run_train_meshes(
    *,
    out: Path,
    data: Path | None = None,
    pairs: Path | None = None,
    start: Path | None = None,
    recipe: Annotated[MeshRecipe, tyro.conf.arg(name="")] = MeshRecipe(),  # noqa: B008
    cluster: ClusterOptions = ALONE,
) -> None:
    """Train the mesh matcher. The same command resumes a run that was cut short.

    Args:
        out: The folder for the weights, checkpoints, metrics.jsonl and curves.png.
        data: A folder of whole meshes with no labels, which are cut and bent into pairs.
        pairs: A table of source, target and truth files. With neither, meshes are made up.
        start: The folder of an earlier run, whose weights to start from.
        recipe: The network and its schedule.
        cluster: For training on several machines.
    """
    from sgm_jax.io.listing import list_files, read_all
    from sgm_jax.io.mesh_truth import load_pairs, read_pair_table
    from sgm_jax.io.meshes import MESH_SUFFIXES, load_mesh
    from sgm_jax.reports.training import plot_training_curves
    from sgm_jax.training.loop import train
    from sgm_jax.training.meshes import mesh_task

    recipe.check()
    join_cluster(cluster)
    meshes = read_all(list_files([data], MESH_SUFFIXES), load_mesh) if data else []
    task = mesh_task(meshes, load_pairs(read_pair_table(pairs)) if pairs else [], recipe, start)
    best = train(task, out, plot=plot_training_curves)
    if is_leader():
        before, after = task.validate(task.parameters), task.validate(best.parameters)
        print(f"The validation error was {before:.4g} at the start, and is now {after:.4g}.")
        print(f"The best weights are in {out}. Use them with `sgm mesh match --weights {out}`.")
