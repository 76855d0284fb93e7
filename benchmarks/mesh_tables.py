"""The tables and Fig. 3 of the mesh paper: `python -m benchmarks.mesh_tables --data FOLDER`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import tyro

from benchmarks.mesh_data import geodesic_error, shrec16, shrec19
from sgm_jax.io.mesh_truth import PairFiles, load_pairs
from sgm_jax.io.tables import write_rows
from sgm_jax.meshes.mesh import Mesh, MeshPair
from sgm_jax.meshes.model.convolutions import OPERATORS
from sgm_jax.meshes.model.features import Model, network_for
from sgm_jax.meshes.model.paper import Regression, l1_losses
from sgm_jax.reports.mesh import plot_meshes, upright
from sgm_jax.training.loop import train
from sgm_jax.training.meshes import PaperExample, examples_of, paper_task
from sgm_jax.training.recipes import MeshRecipe

HEADER = ["operator", "channels", "embedding", "triangle, train", "triangle, test"]
HEADER += ["weights, train", "weights, test", "geodesic error, test"]
MOST_SCORED = 16  # of the training pairs

Predictor = Callable[[PaperExample], Regression]


class Case(NamedTuple):
    pair: MeshPair
    example: PaperExample
    error: Callable[[np.ndarray], float] | None  # only a held-out case has one


def main(
    data: Path,
    out: Path = Path("mesh_tables"),
    single_class: str = "dog",
    steps: int = 200,
    batch_size: int = 1,
    data_2019: Path | None = None,
) -> None:
    """Train the published model in 20 forms, on one class and on all. A cut-off run resumes.

    Args:
        data: SHREC'16's partial shapes, in the folders cuts, holes and null.
        out: The folder for the runs, the tables and figure3.png.
        single_class: The class of Table 1.
        steps: The updates of each run. The paper makes about as many.
        batch_size: The pairs in an update, beyond Table 1. The paper has 20.
        data_2019: SHREC'19, in the folders models and gt, for Tables 3 and 4.
    """
    layouts = [partial(shrec16, data)] + ([partial(shrec19, data_2019)] if data_2019 else [])
    taught, held = ([f for layout in layouts for f in layout(held_out=h)] for h in (False, True))
    if not (taught and held):
        raise SystemExit(f"{data} does not hold SHREC'16's folders cuts, holes and null.")
    cases = load_cases(taught, held)
    old = [case for files, case in cases.items() if files[0].suffix == ".off"]
    new = [case for files, case in cases.items() if files[0].suffix == ".obj"]
    one_class = [case for files, case in cases.items() if files[1].stem == single_class]
    recipe = MeshRecipe("paper", steps=steps, interval=steps, batch_size=batch_size)
    predictors = table(out / "table1", one_class, replace(recipe, batch_size=1))
    holed = cases[shrec16(data, held_out=True, pattern=f"holes_{single_class}_*")[0]]
    figure(holed, predictors["gcn", 32, 500], out / "figure3.png")
    table(out / "table2", old, recipe)
    if new:
        table(out / "table3", new, recipe)
        table(out / "table4", old + new, recipe)
    else:
        print("\nTables 3 and 4 need SHREC'19 (--data-2019), and were not measured.")


def load_cases(taught: list[PairFiles], held: list[PairFiles]) -> dict[PairFiles, Case]:
    pairs = load_pairs(taught + held)
    return {
        files: Case(pair, example, geodesic_error(pair, 100) if files in held else None)
        for files, pair, example in zip(taught + held, pairs, examples_of(pairs), strict=True)
    }


def table(folder: Path, cases: Sequence[Case], base: MeshRecipe) -> dict[tuple, Predictor]:
    """Print a row for each form of the model and for a constant, and save them as CSV."""
    taught, held = [c.example for c in cases if not c.error], [c for c in cases if c.error]
    print(f"\n{folder.name}: {len(taught)} pairs to train on, {len(held)} to test on\n")
    print("| " + " | ".join(HEADER) + " |\n|" + " --- |" * len(HEADER))
    predictors: dict[tuple, Predictor] = {("constant", "", ""): constant(taught)}
    for operator, width, embedding in product(OPERATORS, (16, 32), (100, 500)):
        recipe = replace(base, operator=operator, width=width, embedding=embedding)
        run = folder / f"{operator}-{width}-{embedding}"
        predictors[operator, width, embedding] = trained(run, taught, recipe)
    rows = []
    for form, predict in predictors.items():
        rows.append([*form, *scores(predict, taught, held)])
        print("| " + " | ".join(map(str, rows[-1])) + " |", flush=True)
    write_rows(folder.with_suffix(".csv"), HEADER, rows)
    return predictors


def constant(taught: Sequence[PaperExample]) -> Predictor:
    """The median triangle of the training pairs, and weights of a third."""
    usual = np.median(np.concatenate([each.truth.triangles[each.known] for each in taught]))
    count = len(taught[0].known)
    return lambda _: Regression._make([np.full(count, usual), np.full((count, 3), 1 / 3)])


def trained(folder: Path, taught: Sequence[PaperExample], recipe: MeshRecipe) -> Predictor:
    # The last weights count, as in the paper, so there is nothing to validate.
    task = paper_task(taught, [], recipe)._replace(validate=lambda parameters: 0.0)
    weights = train(task, folder)
    model = Model(network_for(weights.settings), weights.parameters)
    return lambda example: jax.device_get(model.call("__call__", example.source, example.target))


def scores(predict: Predictor, taught: Sequence[PaperExample], held: Sequence[Case]) -> list[float]:
    some = taught[:: -(-len(taught) // MOST_SCORED)]
    training = np.mean([l1_losses(predict(each), each.truth, each.known) for each in some], axis=0)
    rows: list[list] = []
    for pair, example, error in held:
        found = predict(example)
        vertices = pair.target.faces[found.faces_of(pair.target), found.weights.argmax(axis=1)]
        rows.append([*l1_losses(found, example.truth, example.known), error and error(vertices)])
    triangle, weights, geodesic = np.mean(rows, axis=0).tolist()
    both = [round(float(training[0])), round(triangle), round(float(training[1]), 3)]
    return [*both, round(weights, 3), round(geodesic, 1)]


def figure(case: Case, predict: Predictor, path: Path) -> None:
    """The source moved onto the target by the prediction, by half of it, and by the truth."""
    source, target, _, triangles, weights = case.pair
    found = Regression._make(part[: len(triangles)] for part in predict(case.example))
    maps: dict[str, tuple] = {
        "the full prediction": (found.faces_of(target), found.weights),
        "true triangles, predicted weights": (triangles, found.weights),
        "the truth": (triangles, weights),
    }
    points = upright(target).undo(target.vertices)
    meshes = [Mesh(target.interpolate(points, *each), source.faces) for each in maps.values()]
    plot_meshes(meshes, list(maps), "GCN with 32 channels and an embedding of 500", path)


if __name__ == "__main__":
    tyro.cli(main)
