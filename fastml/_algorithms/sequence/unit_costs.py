"""Edit distances in which a gap costs 1 and a substitution 1 or 2, by bit vectors."""

import math
from itertools import pairwise, product
from typing import Any

import numpy as np

from fastml._algorithms.sequence.coded import Coded, arrays_of
from fastml._ext import edits
from fastml._ext.panels import PANEL_SHAPE, compare_panels
from fastml._kernels.sequence.bitwise import STRIP, STRIP_WORDS, sweep_strip
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import block_size, checkpoint, run_blocks, run_tasks

PANEL_BITS, PANEL = PANEL_SHAPE
_SHORT = 1500  # up to this length, single words are as quick as vectors of them
_FIRST_SLACK = 256
_STEP_NS = 5  # to move one vector by one column
_WORD_NS = 1  # and one word
_STRIPS_NS = 10  # a token's share of starting the strips of a pair
_UNPLANNED_NS = 800_000  # less work than this is not worth planning
_FEW = 3  # sequences, too few for a panel
_MOST_MASK_BYTES = 1 << 26
_MOST_PANEL_NS = 2e8  # for one row, since Ctrl-C waits for that
_ROWS_PER_MASKS, _TOKENS_PER_MASKS = (
    128,
    8000,
)  # either is enough to pay for setting a panel's masks
_SHORTEST_HALVED = 48  # below this, mirroring a distance costs more than computing it


def unit_distance(coded: Coded, substitution: int, i: int = 0, j: int = 1) -> int:
    """Return the distance of two sequences, in less time the more alike they are."""
    if (distance := edits.distance(coded, i, j, substitution, _SHORT)) is not None:
        return distance
    codes, offsets = arrays_of(coded)
    b, a = sorted([codes[offsets[i] : offsets[i + 1]], codes[offsets[j] : offsets[j + 1]]], key=len)
    return _long_distance(a, b, coded.n_codes, substitution)


def _long_distance(a: np.ndarray, b: np.ndarray, n_codes: int, substitution: int) -> int:
    """Return the distance from `a` to `b`, which is no longer.

    A path that strays over `slack` cells from the diagonals that join the corners pays twice that
    in gaps, so a small enough distance within that band is exact (Ukkonen, 1985).
    """
    m, n = len(a), len(b)
    masks = np.empty((n_codes + 1, STRIP_WORDS), np.uint64)
    places = np.empty(n + 2 * STRIP_WORDS, np.int64)
    slack = _FIRST_SLACK if 4 * (STRIP + m - n + 2 * _FIRST_SLACK) < n else n
    while True:
        distance, savings = m + n, np.zeros(n, np.uint8)
        for top in range(0, m, STRIP):
            checkpoint()
            rows, band = (
                a[top : top + STRIP],
                slice(max(top - m + n - slack, 0), top + STRIP + slack),
            )
            distance -= sweep_strip(rows, b[band], substitution, savings[band], masks, places)
        if (enough := (distance - m + n) // 2) <= slack:
            return distance
        slack = enough if enough < 64 * slack else 16 * slack


def unit_alignment(pair: Coded, substitution: int) -> tuple[int, bytes]:
    """Return the distance of two sequences, and the moves that align them."""
    require_memory(edits.alignment_bytes(pair), "This alignment", "The score alone needs far less.")
    return edits.align(pair, substitution)


def compare_all(
    coded: Coded, first: int, substitution: int, counts_common: bool, out: np.ndarray
) -> None:
    """Write the distances, or common lengths, of the leading sequences to those from `first` on."""
    (m, n), costs = out.shape, (substitution, counts_common)
    if m <= _FEW or n <= _FEW:
        rows, lines, others = (0, out, first) if m < n else (first, out.T, 0)
        for number in range(len(lines)):
            _compare_line(coded, rows + number, others, *costs, lines[number])
        return
    height = coded.longest // PANEL_BITS + 1
    n_steps = (coded.n_tokens + m + coded.n_codes) * (n // PANEL + 1) * height
    is_small = n_steps * _STEP_NS < _UNPLANNED_NS
    if is_small and height == 1:
        compare_panels(coded, 0, m, first, np.arange(n), *costs, False, out)
    else:
        _compare_unequal(coded, first, costs, is_small, out)


def _compare_unequal(
    coded: Coded, first: int, costs: tuple[int, bool], is_small: bool, out: np.ndarray
) -> None:
    """Give sequences of like length a panel together, and share the work among threads."""
    (m, n), offsets = out.shape, arrays_of(coded)[1]
    lengths = offsets[1:] - offsets[:-1]
    words = (lengths[first:] + (PANEL_BITS - 1)) // PANEL_BITS
    columns = words.argsort(kind="stable")
    is_half = not first and coded.n_tokens >= _SHORTEST_HALVED * m
    if is_small:
        compare_panels(coded, 0, m, first, columns, *costs, is_half, out)
        return

    # The longest sequences go one by one if they would leave their panels too empty.
    firsts = np.arange(0, n, PANEL)
    heights = np.maximum.reduceat(words[columns], firsts)
    gains = np.add.reduceat(_token_ns(lengths[first:][columns]), firsts) - _STEP_NS * heights
    tallest = min(
        _MOST_MASK_BYTES / (4 * PANEL * (coded.n_codes + 1)),
        _MOST_PANEL_NS / (_STEP_NS * (lengths[:m].max() + 1)),
    )
    n_panels = np.append(0, gains[heights <= tallest].cumsum()).argmax()
    packed, single = np.split(columns, [n_panels * PANEL])
    if len(packed):
        tasks, total_ns = _plan_panels(lengths[:m], heights[:n_panels])

        def compare(number: int) -> None:
            (top, bottom), (start, stop) = tasks[number]
            own = packed[start * PANEL : stop * PANEL]
            compare_panels(coded, top, bottom, first, own, *costs, is_half, out)

        run_tasks(compare, len(tasks), total_ns=total_ns)

    def compare_column(number: int) -> None:
        column, is_wanted = int(single[number]), np.ones(m, bool)
        if not first:  # a pair of single columns is left to the later one
            is_wanted[single[single > column]] = False
        edges = np.flatnonzero(np.diff(is_wanted, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            _compare_line(coded, first + column, start, *costs, out[start:stop, column])
            if not first:
                out[column, start:stop] = out[start:stop, column]

    run_tasks(compare_column, len(single))


def _token_ns(length: Any) -> Any:
    """Return the time that each token of another sequence takes against one of this length."""
    by_strips = _STEP_NS * (1 + length // STRIP) + _STRIPS_NS
    return np.where(length > _SHORT, by_strips, _WORD_NS * (1 + length / 64))


def _compare_line(
    coded: Coded, one: int, first: int, substitution: int, counts_common: bool, out: np.ndarray
) -> None:
    """Compare one sequence with those from `first` on."""
    if coded.n_tokens * (1 + coded.longest // 64) * _WORD_NS < _UNPLANNED_NS / 4:
        edits.compare_one(coded, one, first, substitution, counts_common, out)
        return
    offsets = arrays_of(coded)[1]
    length, starts = offsets[one + 1] - offsets[one], offsets[first : first + len(out) + 1]

    def compare(start: int, stop: int) -> None:
        if length <= _SHORT:
            edits.compare_one(
                coded, one, first + start, substitution, counts_common, out[start:stop]
            )
            return
        for i in range(start, stop):
            checkpoint()
            distance = unit_distance(coded, substitution, one, first + i)
            both = length + starts[i + 1] - starts[i]
            out[i] = (both - distance) // 2 if counts_common else distance

    pair_ns = 10 + _token_ns(length) * (starts[-1] - starts[0]) / len(out)
    run_blocks(compare, len(out), pair_ns)


def _plan_panels(lengths: np.ndarray, heights: np.ndarray) -> tuple[list[Any], int]:
    """Cut the rows and the panels into runs of about equal work. Return tasks, and their time."""
    row_steps, panel_ns = lengths + 4, _STEP_NS * np.maximum(heights, 1)
    total_ns = math.ceil(float(row_steps.sum()) * panel_ns.sum())
    n_tasks = -(-total_ns // block_size(total_ns, 1))
    most_down = math.ceil(max(len(lengths) / _ROWS_PER_MASKS, row_steps.sum() / _TOKENS_PER_MASKS))
    for_longest_row = float(row_steps.max()) * panel_ns.sum() / _MOST_PANEL_NS
    n_across = min(len(heights), math.ceil(max(n_tasks / most_down, for_longest_row)))
    n_down = min(-(-n_tasks // n_across), max(most_down, 2))
    runs = _runs(row_steps, n_down), _runs(panel_ns, n_across)
    return list(product(*runs)), total_ns


def _runs(costs: np.ndarray, n_runs: int) -> list[tuple[int, int]]:
    """Return the starts and stops of at most `n_runs` runs of about equal cost."""
    ends = costs.cumsum()
    cuts = ends.searchsorted(np.arange(n_runs) * (ends[-1] / n_runs), side="right")
    return list(pairwise([*np.unique(cuts).tolist(), len(costs)]))
