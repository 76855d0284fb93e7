"""`python -m benchmarks.batches`: `register_many` on all pairs of some cells, beside a loop."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import tyro

import sgm_jax as sgm
from benchmarks.timing import print_header, print_row, timed
from sgm_jax.registration.options import Align
from sgm_jax.runtime import batches


def main(
    data: Path | None = None, cells: int = 32, align: Align = "rigid", loop: bool = True
) -> None:
    """Time the batch once it is compiled, and the time in which no compiled code runs.

    Args:
        data: A folder of graphs, from which some are taken at equal steps. Else they are made up.
        cells: How many graphs to take.
        align: As for `register`.
        loop: Whether to time a loop over `register` too, and to compare its matches.
    """
    graphs = (
        sgm.load_graphs([data])[1]
        if data
        else [sgm.branched_cell(100 + n, n) for n in range(cells)]
    )
    pairs = list(itertools.combinations(graphs[:: max(len(graphs) // cells, 1)][:cells], 2))
    print_header("Pairs", "How", "First, s", "Pairs a second", "ms a pair outside", "Same matches")

    def batch() -> list[sgm.Registration]:
        return sgm.register_many(pairs, align=align, progress=False)

    def singly() -> list[sgm.Registration]:
        return [sgm.register(*pair, align=align) for pair in pairs]

    expected, first = timed(batch)
    for name, work in [("register_many", batch), ("a loop over register", singly)][: 1 + loop]:
        found, seconds, inside = _watched(work)
        same = sum(np.array_equal(a.match, b.match) for a, b in zip(found, expected, strict=True))
        outside = 1000 * (seconds - inside) / len(pairs)
        print_row(
            [len(pairs), name, first * (work is batch) or "", len(pairs) / seconds, outside, same]
        )


def _watched(work: Callable[[], list]) -> tuple[list, float, float]:
    """The result, the seconds, and those of them in which some compiled call was under way."""
    spans, make = [], batches._batched

    def watching(*kind: Any) -> Callable:
        def run(*arguments: Any) -> Any:
            start, result = time.perf_counter(), make(*kind)(*arguments)
            jax.tree.leaves(result)[0].block_until_ready()
            spans.append((start, time.perf_counter()))
            return result

        return run

    with mock.patch.object(batches, "_batched", watching):
        found, seconds = timed(work)
    starts, ends = np.array(sorted(spans)).T
    reached = np.maximum.accumulate(ends)
    return found, seconds, float(np.sum(reached - np.maximum(starts, np.r_[0, reached[:-1]])))


if __name__ == "__main__":
    tyro.cli(main)
