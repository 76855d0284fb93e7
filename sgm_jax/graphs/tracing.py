"""A tracing: every sample that was recorded, before samples are gathered into branches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from sgm_jax.errors import InputError

UNDEFINED, SOMA, AXON, DENDRITE, APICAL = range(5)

# A colour's type is 1000 plus its red, green and blue as three bits. Greys are UNDEFINED.
COLOUR_BASE = 1000
COLOURS = {
    name: COLOUR_BASE + bits
    for bits, name in enumerate(["red", "green", "yellow", "blue", "magenta", "cyan"], start=1)
}
NAMED_TYPES = {
    "axon": [AXON],
    "dendrite": [DENDRITE, APICAL],
    "basal": [DENDRITE],
    "apical": [APICAL],
    "soma": [SOMA],
    "artery": [COLOURS["red"], COLOURS["green"]],
    "vein": [COLOURS["blue"], COLOURS["green"]],
    **{name: [code] for name, code in COLOURS.items()},
}
_PLURALS = {"axons": "axon", "dendrites": "dendrite", "arteries": "artery", "veins": "vein"}
_COLOUR_NAMES = {code: name for name, code in COLOURS.items()}


@dataclass(frozen=True, eq=False)
class Tracing:
    """Samples joined by straight links. In a tree, each link runs from parent to child."""

    points: Float[np.ndarray, "samples k"]
    links: Int[np.ndarray, "links 2"]
    radii: Float[np.ndarray, " samples"]  # 0 where unknown
    types: Int[np.ndarray, " samples"]  # see `sgm_jax.graphs.tracing`
    ids: Shaped[np.ndarray, "samples ..."]  # the user's own: numbers, text or pixel positions
    pinned: Bool[np.ndarray, " samples"]  # nodes even where exactly two links meet, such as roots
    notes: str = ""  # the comments of the file
    cleanup: Mapping[str, float] = field(default_factory=dict)  # how much of what was removed

    @property
    def degrees(self) -> Int[np.ndarray, " samples"]:
        return np.bincount(self.links.ravel(), minlength=len(self.points))

    @property
    def link_lengths(self) -> Float[np.ndarray, " links"]:
        return np.linalg.norm(self.points[self.links[:, 1]] - self.points[self.links[:, 0]], axis=1)

    @property
    def from_pixels(self) -> bool:
        return self.ids.ndim == 2

    def names(self, samples: Int[np.ndarray, " n"]) -> list[str]:
        """What the user calls these samples: `12` for an SWC id, `x40y17` for a pixel."""
        if not self.from_pixels:
            return [str(name) for name in self.ids[samples].tolist()]
        pixel = "x{}y{}z{}"[: 3 * self.ids.shape[1]]
        return [pixel.format(*position) for position in self.ids[samples].tolist()]

    def subset(self, keep: Bool[np.ndarray, " samples"]) -> "Tracing":
        """These samples, and the links between them."""
        return replace(
            self,
            points=self.points[keep],
            links=(np.cumsum(keep) - 1)[self.links[keep[self.links].all(axis=1)]],
            radii=self.radii[keep],
            types=self.types[keep],
            ids=self.ids[keep],
            pinned=self.pinned[keep],
        )

    def extended(
        self, points: Float[np.ndarray, "new k"], like: Int[np.ndarray, " new"]
    ) -> "Tracing":
        """With these samples added, unlinked. Each has the radius and type of the one it is `like`.

        All ids become the samples' positions in the tracing.
        """
        rows = np.concatenate([np.arange(len(self.points)), like])
        return replace(
            self,
            points=np.concatenate([self.points, points]),
            radii=self.radii[rows],
            types=self.types[rows],
            ids=np.arange(len(rows)),
            pinned=np.pad(self.pinned, (0, len(like))),
        )

    def noting(self, **amounts: float) -> "Tracing":
        """The same tracing, with these amounts added to its record of clean-up."""
        added = {name: self.cleanup.get(name, 0) + amount for name, amount in amounts.items()}
        return replace(self, cleanup={**self.cleanup, **added})


def plain_tracing(
    points: Float[np.ndarray, "samples k"], links: Int[np.ndarray, "links 2"]
) -> Tracing:
    """A tracing with no radii, types or pins, whose samples are numbered from 0."""
    count = len(points)
    return Tracing(
        points=np.asarray(points, float),
        links=np.asarray(links, int).reshape(-1, 2),
        radii=np.zeros(count),
        types=np.zeros(count, int),
        ids=np.arange(count),
        pinned=np.zeros(count, bool),
    )


def type_label(code: int) -> str:
    """A mask's colour by name, and an SWC type by number, since programs give those many uses."""
    return _COLOUR_NAMES.get(code, str(code))


def parse_types(names: str | Iterable[str | int]) -> Int[np.ndarray, " types"]:
    """The types that names or numbers stand for, as in `"dendrite"`, `"red,green"` or `[3, 4]`."""
    text = names if isinstance(names, str) else ",".join(map(str, names))
    codes: list[int] = []
    for word in text.lower().replace(",", " ").split():
        name = _PLURALS.get(word, word)
        if name not in NAMED_TYPES and not name.isdecimal():
            known = ", ".join(NAMED_TYPES)
            raise InputError(f"'{word}' is not a branch type. Give an SWC type number or: {known}.")
        codes += NAMED_TYPES.get(name) or [int(name)]
    return np.unique(codes)


def require_some(wanted: Int[np.ndarray, " types"], present: Int[np.ndarray, " n"]) -> None:
    """Refuse a selection of types that would leave nothing."""
    if not np.isin(wanted, present).any():
        asked, found = (
            ", ".join(map(type_label, np.unique(codes).tolist())) for codes in (wanted, present)
        )
        raise InputError(f"nothing has the type {asked}. The types here are: {found}.")
