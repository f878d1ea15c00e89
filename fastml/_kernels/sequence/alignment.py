"""The dynamic programme behind alignments, and behind scores under any costs.

H[i, j], the best score of a[:i] against b[:j], is the greatest of

    H[i - 1, j - 1] + gain(a[i - 1], b[j - 1]),  H[i - 1, j] - deletion,  H[i, j - 1] - insertion.

The cells of an anti-diagonal i + j = d do not depend on each other. Stored by i, with b reversed,
a diagonal is one flat loop of vector instructions. A panel interleaves `width` sequences b position
by position, which makes the same loop serve one long pair (width 1) and many short ones (a lane for
each). A cell hands one value `across` to its right and one `down`, in one of two forms:

- Rises. With the gaps' costs moved into the gains, H never falls along a row or column, and rises
  by at most one gain. Only the rises are handed on, so a byte is enough at any length (after
  Suzuki and Kasahara, 2018).
- `Full` scores, from which a gap can go on. These allow any real costs, local alignment (Smith and
  Waterman, 1981) and a cost for opening a gap (Gotoh, 1982).
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, word
from fastml._runtime.jit import inline, kernel

VECTOR_BYTES = 64
# A move says how a cell was reached, and whether a gap that leaves it is cheaper to go on with.
STOP, PAIR, DELETE, INSERT = range(4)
DELETION_GOES_ON, INSERTION_GOES_ON = 4, 8
_STRIP = 96  # rows of a panel that are swept together, so as to stay in the first-level cache
_BUDGET = 2_000_000  # vectors that one call may compute


class Pairs(NamedTuple):
    """Each row a against each b. Token arrays end in a spare vector."""

    tokens: np.ndarray  # the rows, end to end
    offsets: np.ndarray
    panels: np.ndarray  # the b, by increasing length: padded, reversed and interleaved
    panel_offsets: np.ndarray
    lengths: np.ndarray  # of the b in each lane
    lanes: np.ndarray  # the lane of each b
    profile: np.ndarray  # table[:, panels], which turns look-ups into loads; or empty
    width: int
    is_half: bool  # skip the panels before the row's own


class Scoring(NamedTuple):
    """The gains and costs. `table[a, b]` replaces `match` and `mismatch` unless it is empty."""

    match: float
    mismatch: float
    table: np.ndarray
    deletion: float
    insertion: float


class Full(NamedTuple):
    """What full scores need besides `Scratch`."""

    diagonals: np.ndarray  # the last three
    last_row: np.ndarray  # H[len(a), :]
    best: np.ndarray  # a vector: each lane's best cell so far
    opening: float
    is_local: bool


class Scratch(NamedTuple):
    """One thread's rows, each with room for a diagonal and a spare vector."""

    cursor: np.ndarray  # the row, panel and diagonal at which to go on
    a: np.ndarray  # each token repeated `width` times
    across: np.ndarray  # by i
    down: np.ndarray  # by j, reversed
    gains: np.ndarray
    scores: np.ndarray  # one for each lane of each panel


class Trace(NamedTuple):
    """The moves of a single pair's inner cells, diagonal after diagonal."""

    moves: np.ndarray
    origins: np.ndarray  # the move of cell (i, j) is moves[origins[i + j] + i]
    end: np.ndarray  # the best cell's i and j


@word
def _lanes(typing: Any, array: Any) -> Word:
    """Return how many of an array's elements fill a vector, as a constant."""
    lanes = types.literal(8 * VECTOR_BYTES // array.dtype.bitwidth)
    return lanes(array), lambda context, *_: context.get_constant(types.intp, lanes.literal_value)


@kernel
def align_rows(
    pairs: Pairs,
    stop: int,
    scoring: Scoring,
    scratch: Scratch,
    full: Full | None,
    trace: Trace | None,
    factor: float,
    out: np.ndarray,
) -> bool:
    """Set out[row] to the row's scores over `factor`. Call until it says that `stop` is reached."""
    row, panel, resume_at = scratch.cursor[0], scratch.cursor[1], scratch.cursor[2]
    width, lanes, work = pairs.width, _lanes(scratch.a), 0
    while row < stop:
        m = pairs.offsets[row + 1] - pairs.offsets[row]
        if panel == 0 and resume_at == 0:
            for i in range(m):
                token = pairs.tokens[pairs.offsets[row] + i]
                simd.store(scratch.a, i * width, simd.splat(token, lanes))
            panel = pairs.lanes[row] // width if pairs.is_half else 0
        while panel < pairs.panel_offsets.size - 1:
            n = pairs.lengths[(panel + 1) * width - 1]
            b = pairs.panel_offsets[panel]
            if work >= _BUDGET:
                scratch.cursor[0], scratch.cursor[1], scratch.cursor[2] = row, panel, resume_at
                return False
            cost = 1 + min(m, n) * width // lanes
            pause_at = min(resume_at + 1 + _BUDGET // cost, m + n + 1)
            _sweep(pairs, b, m, n, resume_at, pause_at, scoring, scratch, full, trace)
            work, resume_at = work + cost * (pause_at - resume_at), pause_at
            if pause_at > m + n:
                _read_scores(pairs, panel, m, n, scoring, scratch, full)
                panel, resume_at = panel + 1, 0
        for lane in range(scratch.scores.size):
            scratch.scores[lane] = scratch.scores[lane] / factor + 0.0  # never -0.0
        for column in range(out.shape[1]):
            out[row, column] = scratch.scores[pairs.lanes[column]]
        row, panel = row + 1, 0
    return True


@inline
def _sweep(
    pairs: Pairs,
    b: int,
    m: int,
    n: int,
    start: int,
    stop: int,
    scoring: Scoring,
    scratch: Scratch,
    full: Full | None,
    trace: Trace | None,
) -> None:
    """Compute the diagonals start:stop of a row of length m against the panel at offset `b`.

    At width 1 a vector may run past a diagonal's end, into cells that are finished with or that
    are yet to be set from the border.
    """
    a, across, down, panels = scratch.a, scratch.across, scratch.down, pairs.panels
    width, lanes = pairs.width, _lanes(across)
    has_profile, has_table = pairs.profile.size > 0, scoring.table.size > 0
    zero = simd.full_like(simd.load(across, 0, lanes), 0)
    match, mismatch = zero + scoring.match, zero + scoring.mismatch
    edge_deletion = edge_insertion = opening = zero
    height = m + 1 if width == 1 else _STRIP
    if full is not None:
        H, size, height = full.diagonals, full.diagonals.shape[1], m + 1
        deletion, insertion = zero + scoring.deletion, zero + scoring.insertion
        floor, opening = zero, zero + full.opening
        if not full.is_local:
            floor, edge_deletion, edge_insertion = zero - np.inf, deletion, insertion
        best = simd.load(full.best, 0, lanes) if start else zero
    for j in range(0 if start else n, 0, -1):
        simd.store(down, (n - j) * width, zero - edge_insertion * j - opening)

    for top in range(0, m + 1, height):
        bottom = min(top + height, m + 1)
        for d in range(max(start, top), min(stop, bottom + n)):
            first, end = max(1, top, d - n) * width, min(bottom, d) * width
            reverse = (n - d) * width  # cell k is in the column at k + reverse
            if full is not None:
                now, before = d % 3 * size, (d + 1) % 3 * size
                simd.store(H, now, zero - edge_insertion * d)
            for k in range(first, end if has_table and not has_profile else first):
                scratch.gains[k] = scoring.table[a[k - width], panels[b + k + reverse]]
            k = first
            while k < end:
                if has_profile:
                    gain = simd.load(pairs.profile, (a[k - width], b + k + reverse), lanes)
                elif has_table:
                    gain = simd.load(scratch.gains, k, lanes)
                else:
                    others = simd.load(panels, b + k + reverse, lanes)
                    gain = simd.where(simd.load(a, k - width, lanes) == others, match, mismatch)
                above, left = simd.load(down, k + reverse, lanes), simd.load(across, k, lanes)
                if full is None:
                    rise = simd.maximum(gain, simd.maximum(above, left))
                    if trace is not None:
                        move = simd.where(rise == above, zero + DELETE, INSERT)
                        move = simd.where(rise == gain, PAIR, move)
                        simd.store(trace.moves, trace.origins[d] + k, simd.convert(move, np.int8))
                    above, left = rise - left, rise - above
                else:
                    paired = simd.maximum(simd.load(H, before + k - width, lanes) + gain, floor)
                    above, left = above - deletion, left - insertion
                    cell = simd.maximum(paired, simd.maximum(above, left))
                    simd.store(H, now + k, cell)
                    opened = cell - opening
                    is_inside = simd.convert(simd.iota(lanes), H.dtype) < min(end - k, lanes)
                    inside = simd.where(is_inside, cell, zero)
                    if trace is not None:
                        move = simd.where(cell == above, zero + DELETE, INSERT)
                        move = simd.where(cell == paired, PAIR, move)
                        move = simd.where(cell == floor, STOP, move)
                        move += simd.where(above > opened, DELETION_GOES_ON, zero)
                        move += simd.where(left > opened, INSERTION_GOES_ON, zero)
                        simd.store(trace.moves, trace.origins[d] + k, simd.convert(move, np.int8))
                        if simd.any_lane(inside > best):
                            best = zero + simd.reduce_max(inside)
                            i = k + simd.trailing_zeros(simd.bits(inside == best))
                            trace.end[0], trace.end[1] = i, d - i
                    best = simd.maximum(best, inside)
                    above, left = simd.maximum(above, opened), simd.maximum(left, opened)
                simd.store(down, k + reverse, above)
                simd.store(across, k, left)
                k += lanes
            if d < bottom:
                simd.store(across, d * width, zero - edge_deletion * d - opening)
            if full is not None:
                if d <= m:
                    simd.store(H, now + d * width, zero - edge_deletion * d)
                if d >= m:
                    simd.store(full.last_row, (d - m) * width, simd.load(H, now + m * width, lanes))
    if full is not None:
        simd.store(full.best, 0, best)


@inline
def _read_scores(
    pairs: Pairs, panel: int, m: int, n: int, scoring: Scoring, scratch: Scratch, full: Full | None
) -> None:
    """Put a finished panel's results in `scratch.scores`."""
    width, lanes, scores = pairs.width, _lanes(scratch.across), scratch.scores
    first = panel * width
    if full is not None:
        for lane in range(width):
            last_cell = full.last_row[pairs.lengths[first + lane] * width + lane]
            scores[first + lane] = full.best[lane] if full.is_local else last_cell
        if full.is_local and width == 1:
            scores[first] = simd.reduce_max(simd.load(full.best, 0, lanes))
    elif width == 1:  # add up the last column
        total = 0
        for i in range(1, m + 1):
            total += scratch.across[i]
        scores[first] = total - m * scoring.deletion - n * scoring.insertion
    else:  # add up the last row, as far as each lane's b goes
        lengths = simd.convert(simd.load(pairs.lengths, first, lanes), np.int32)
        totals = simd.full_like(lengths, 0)
        for j in range(n):
            rises = simd.convert(simd.load(scratch.down, (n - 1 - j) * width, lanes), np.int32)
            totals += simd.where(lengths > j, rises, 0)
        gaps = simd.convert(lengths, np.float64) * scoring.insertion + m * scoring.deletion
        simd.store(scores, first, simd.convert(totals, np.float64) - gaps)
