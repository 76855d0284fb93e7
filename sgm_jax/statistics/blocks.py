"""Which columns of a table look like blocks: the animal or image that specimens share.

A test that counts such specimens as independent finds differences where there are none. That is
pseudoreplication (Hurlbert, 1984).
"""

import re
from collections import Counter
from collections.abc import Sequence

_BLOCK_HEADING = re.compile(
    "(source|bio|biological)?"
    "(animal|mouse|rat|pup|fish|fly|worm|embryo|larva|plant|litter|subject|patient|participant"
    "|donor|individual|brain|organoid|replicate|rep|sample|image|img|stack|slice|section|slide"
    "|coverslip|well|dish|culture)"
    "(id|no|nr|num|number|name|code|tag|file|filename)?"
)


def looks_like_blocks(heading: str, values: Sequence[str], groups: Sequence[str]) -> bool:
    """Whether specimens of one group share a value, and the heading or the layout is a block's.

    That layout is a nested one: the values divide the groups further, and most specimens share
    theirs. Sex, which cuts across the groups, or a count that a few happen to share, has another.
    """
    cells = Counter(pair for pair in zip(values, groups, strict=True) if pair[0])
    sharing, kinds = sum(count for count in cells.values() if count > 1), {v for v, _ in cells}
    if _BLOCK_HEADING.fullmatch(re.sub("[^a-z]", "", heading.casefold())):
        return sharing > 0 and len(set(values)) > 1
    nested = len(cells) == len(kinds) > len({group for _, group in cells})
    return nested and 2 * sharing >= len(values)
