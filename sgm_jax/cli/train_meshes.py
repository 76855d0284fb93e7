"""`sgm train meshes`, which is also `python -m train.mesh`."""

from pathlib import Path
from typing import Annotated

import tyro

from sgm_jax.runtime.devices import Cluster, is_leader, join_cluster
from sgm_jax.training.recipes import MeshRecipe


def run(
    *,
    out: Path,
    data: Path | None = None,
    pairs: Path | None = None,
    start: Path | None = None,
    recipe: Annotated[MeshRecipe, tyro.conf.arg(name="")] = MeshRecipe(),  # noqa: B008
    cluster: Annotated[Cluster, tyro.conf.arg(name="")] = Cluster(),  # noqa: B008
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
