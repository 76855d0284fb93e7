"""Input that is refused: the error, and the limits, each checked before memory is taken."""

MOST_BYTES = 500_000_000  # of a file
MOST_SAMPLES = 5_000_000  # rows of an SWC file, or pixels of a mask's centre lines
MOST_NODES = 200_000
MOST_PIXELS = 80_000_000  # of an image
MOST_VOXELS = 2_200_000_000  # 2048 × 2048 × 524; a mask and its grid take a byte a voxel each
MOST_CURVE_POINTS = 200  # for matching, whose time grows with their square
LARGEST_COORDINATE = 1e15

MOST_SPECIMENS = 5_000
MOST_GROUPS = 50
DETAILS = range(8, 385)  # nodes of an outline
PERMUTATIONS = range(19, 100_001)


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and what to try."""


def require_at_most(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} are more than the limit of {limit:,}.")
