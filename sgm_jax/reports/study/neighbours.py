"""The nearest shapes of each query: as a summary, a table and text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sgm_jax.io.tables import write_rows
from sgm_jax.statistics.nearest import Neighbours

Answer = dict[str, Any]


def answers_of(
    found: Neighbours, queries: Sequence[str], names: list[str], labels: list[str] | None
) -> list[Answer]:
    """For each query its label, and its neighbours among the library's `names` and `labels`."""
    return [
        {
            "query": query,
            "label": found.labels and found.labels[at],
            "agreement": None if found.agreement is None else found.agreement[at],
            "neighbours": [
                {"specimen": names[index], "distance": distance, "label": labels and labels[index]}
                for index, distance in zip(found.indices[at], found.distances[at], strict=True)
            ],
        }
        for at, query in enumerate(queries)
    ]


def write_neighbours(path: Path, answers: list[Answer]) -> None:
    rows = (
        [answer["query"], rank, *neighbour.values(), answer["label"]]
        for answer in answers
        for rank, neighbour in enumerate(answer["neighbours"], 1)
    )
    write_rows(path, ["query", "rank", "specimen", "distance", "label", "majority_label"], rows)


def neighbour_lines(answers: list[Answer]) -> Iterator[str]:
    for query, label, agreement, neighbours in map(dict.values, answers):
        yield f"{query}: {label} ({agreement:.0%} of the nearest)" if label else query
        width = max(len(neighbour["specimen"]) for neighbour in neighbours)
        for name, distance, own in map(dict.values, neighbours):
            yield f"  {distance:8.4f}  {name:<{width}}  {own or ''}".rstrip()
