"""Chooses the narrowest exact arithmetic for an alignment, lays out its data, and runs it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.sequence.coded import Coded, arrays_of
from fastml._ext.panels import compare_cells
from fastml._kernels.sequence import alignment as dp
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_SPARE = dp.VECTOR_BYTES  # elements that a vector may touch past the end of a row
_LONGEST_IN_PANELS = 2**16 - 1  # a panel's rises are added up as int32
_LONGEST_FULL_PANELS = 800  # full scores are not swept in strips, so longer ones miss the cache
_PROFILE_BYTES = 1 << 26
_SHORTEST_HALVED = 24  # below this, mirroring a score costs more than computing it
# `compare_cells` moves this many vectors in the time that a pair, or panels, take to set up.
_PAIR_STEPS, _PANEL_STEPS = 10_000, 100_000
_FEW_ROW_TOKENS = 100  # laying out panels takes longer than comparing them with so few
_MOST_STEPS = 10**8  # in one call, which Ctrl-C waits for
_GOES_ON = {dp.PAIR: 0, dp.DELETE: dp.DELETION_GOES_ON, dp.INSERT: dp.INSERTION_GOES_ON}


class Scheme(NamedTuple):
    """What an alignment gains by pairing two tokens, and pays for gaps. All sums are maximised.

    `table[a, b]` replaces `match` and `mismatch` if given. A local scheme has `mismatch <= 0`,
    and no other has an `opening` cost.
    """

    match: float
    mismatch: float
    deletion: float
    insertion: float
    opening: float = 0.0
    is_local: bool = False
    table: np.ndarray | None = None

    def numbers(self) -> list[float]:
        """Return the gains and costs that occur."""
        return [*self[:5], *([] if self.table is None else np.unique(self.table).tolist())]


class _Side(NamedTuple):
    """The rows or the columns: sequence i is codes[offsets[i]:offsets[i + 1]]."""

    codes: np.ndarray
    offsets: np.ndarray
    n_codes: int


class _Plan(NamedTuple):
    """How a scheme is computed: with scores times `scale` in `dtype`, as rises or in full."""

    dtype: np.dtype
    scale: int
    uses_rises: bool
    scoring: dp.Scoring
    opening: float
    is_local: bool


def _plan(scheme: Scheme, n_codes: int, shorter_length: int, traced: bool = False) -> _Plan:
    numbers = scheme.numbers()
    # Decimal costs become whole numbers, whose sums are both exact and quick.
    scales = (s for s in (1, 10, 100, 1000) if all(round(x * s) / s == x for x in numbers))
    whole = next(scales, None) if max(map(abs, numbers)) < 2**31 else None
    scale = whole or 1
    step = (max(map(abs, numbers)) + scheme.deletion + scheme.insertion + scheme.opening) * scale
    reach = step + scheme.is_local * max(numbers[:1] + numbers[5:]) * scale * shorter_length
    widths = (16, 32) if scheme.is_local else (8, 16)
    fitting = [bits for bits in widths if reach < 2 ** (bits - 1) - 1 and n_codes < 2**bits]
    is_integer = bool(whole and fitting and not (traced and scheme.is_local))
    dtype = np.dtype(f"i{fitting[0] // 8}" if is_integer else "f8")
    uses_rises = is_integer and not scheme.is_local

    match, mismatch, deletion, insertion, opening = (
        float(round(x * scale) if whole else x) for x in scheme[:5]
    )
    saved = uses_rises * (deletion + insertion)  # pairing two tokens spares both their gaps
    table = np.zeros((0, 0), dtype)
    if scheme.table is not None:
        table = np.zeros((n_codes + 1, n_codes + 1), dtype)  # padding gains nothing
        table[:-1, :-1] = np.rint(scheme.table * scale) + saved if whole else scheme.table
    scoring = dp.Scoring(match + saved, mismatch + saved, table, deletion, insertion)
    return _Plan(dtype, scale, uses_rises, scoring, opening, scheme.is_local)


def _token_type(plan: _Plan) -> np.dtype:
    return np.dtype(f"u{plan.dtype.itemsize}")


def _scratch(plan: _Plan, size: int, n_lanes: int) -> tuple[dp.Scratch, dp.Full | None]:
    rows = aligned_empty((9, (size // _SPARE + 3) * _SPARE), plan.dtype)
    if plan.dtype.kind == "f":
        rows.fill(0)  # stray bits could be subnormal, which is slow
    a, scores = rows[0].view(_token_type(plan)), np.zeros(n_lanes)
    scratch = dp.Scratch(np.zeros(3, np.int64), a, rows[1], rows[2], rows[3], scores)
    if plan.uses_rises:
        return scratch, None
    return scratch, dp.Full(rows[4:7], rows[7], rows[8], plan.opening, plan.is_local)


def _run(pairs: dp.Pairs, stop: int, plan: _Plan, *arguments: Any) -> None:
    while not dp.align_rows(pairs, stop, plan.scoring, *arguments):
        checkpoint()


def _single(a: np.ndarray, b: np.ndarray, plan: _Plan, sign: int, trace: dp.Trace | None) -> float:
    m, n = len(a), len(b)
    tokens = np.zeros(m + n + _SPARE, _token_type(plan))
    tokens[:m], tokens[m : m + n] = a, b[::-1]
    bounds = np.array([0, m, m + n, n])
    panel = tokens, bounds[1:3], bounds[3:], bounds[:1], plan.scoring.table[:0]
    pairs = dp.Pairs(tokens, bounds[:2], *panel, width=1, is_half=False)
    out = np.empty((1, 1))
    _run(pairs, 1, plan, *_scratch(plan, max(m, n), 1), trace, float(sign * plan.scale), out)
    return out.item()


def _sides(pair: Coded) -> tuple[np.ndarray, np.ndarray]:
    codes, offsets = arrays_of(pair)
    return codes[: offsets[1]], codes[offsets[1] :]


def score_pair(pair: Coded, scheme: Scheme, sign: int) -> float:
    """Return `sign` times the best score of two sequences, in linear memory."""
    if pair.n_tokens**2 < 4 * _PAIR_STEPS and _is_plain_edit(pair, scheme, sign):
        compare_cells(pair, 1, *_whole_costs(scheme), out := np.empty((1, 1)))
        return out.item()
    a, b = _sides(pair)
    return _single(a, b, _plan(scheme, pair.n_codes, min(len(a), len(b))), sign, None)


def align_pair(pair: Coded, scheme: Scheme, sign: int) -> tuple[float, bytes, int, int]:
    """Return `score_pair`, the moves of the alignment, and where it starts in each sequence."""
    a, b = _sides(pair)
    m, n = len(a), len(b)
    require_memory(m * n, f"Aligning {m:,} tokens with {n:,}", "The score alone needs far less.")
    diagonals = np.arange(m + n + 1)
    first = np.maximum(1, diagonals - n)
    sizes = np.maximum(np.minimum(m + 1, diagonals) - first, 0)
    origins = sizes.cumsum() - sizes - first
    trace = dp.Trace(np.empty(m * n + _SPARE, np.int8), origins, np.zeros(2, np.int64))
    score = _single(a, b, _plan(scheme, pair.n_codes, min(m, n), traced=True), sign, trace)

    moves, starts = trace.moves.data, origins.data
    i, j = trace.end.tolist() if scheme.is_local else (m, n)
    path, step = bytearray(), dp.PAIR
    while i and j:
        move = moves[starts[i + j] + i]
        if (step := step if move & _GOES_ON[step] else move & 3) == dp.STOP:
            break
        path.append(step)
        i, j = i - (step != dp.INSERT), j - (step != dp.DELETE)
    if not scheme.is_local:
        path += bytes([dp.DELETE] * i + [dp.INSERT] * j)
        i = j = 0
    return score, bytes(path[::-1]), i, j


def _is_plain_edit(coded: Coded, scheme: Scheme, sign: int) -> bool:
    """Return whether the score is an edit distance under three whole costs, with sums in int32."""
    _, mismatch, deletion, insertion, _, _, table = scheme
    are_whole = mismatch % 1 == deletion % 1 == insertion % 1 == 0
    reach = (deletion + insertion - mismatch) * (coded.longest + 1)
    return sign < 0 and table is None and are_whole and reach < 2**31


def _whole_costs(scheme: Scheme) -> tuple[int, int, int]:
    return int(scheme.insertion), int(scheme.deletion), -int(scheme.mismatch)


def score_all(coded: Coded, first: int, scheme: Scheme, sign: int, out: np.ndarray) -> None:
    """Write `score_pair` for each of the leading sequences with each from `first` on."""
    (codes, offsets), (m, n) = arrays_of(coded), out.shape
    height, width = offsets.item(m) + 10 * m, (n // 16 + 1) * coded.longest
    is_even = 4 * width < coded.n_tokens  # panels sort sequences by length
    most = _MOST_STEPS if height < _FEW_ROW_TOKENS and is_even else _PANEL_STEPS
    if height * width < most and _is_plain_edit(coded, scheme, sign):
        compare_cells(coded, first, *_whole_costs(scheme), out)
        return
    A = B = _Side(codes[: offsets[m]], offsets[: m + 1].copy(), coded.n_codes)
    if first:
        B = _Side(codes[offsets[m] :], offsets[m:] - offsets[m], coded.n_codes)
    a_lengths, b_lengths = np.diff(A.offsets), np.diff(B.offsets)
    shape, longest = out.shape, (int(a_lengths.max()), int(b_lengths.max()))
    plan = _plan(scheme, A.n_codes, min(longest))
    is_half = A is B and a_lengths.mean() >= _SHORTEST_HALVED and _is_symmetric(scheme)
    pairs = _packed(A, B, plan, is_half)
    own = per_thread(partial(_scratch, plan, max(longest) * pairs.width, len(pairs.lengths)))

    def score_rows(start: int, stop: int) -> None:
        scratch, full = own()
        scratch.cursor[:] = start, 0, 0
        _run(pairs, stop, plan, scratch, full, None, float(sign * plan.scale), out)

    def mirror_rows(start: int, stop: int) -> None:
        is_skipped = pairs.lanes < pairs.lanes[start:stop, None]
        np.copyto(out[start:stop], out[:, start:stop].T.copy(), where=is_skipped)

    cell_ns = plan.dtype.itemsize / 50 if scheme.table is None else 0.5
    run_blocks(score_rows, shape[0], shape[1] + cell_ns * a_lengths.mean() * len(pairs.panels))
    if is_half:
        run_blocks(mirror_rows, shape[0], 2 * shape[1], multiple_of=8)


def _is_symmetric(scheme: Scheme) -> bool:
    is_even = scheme.table is None or np.array_equal(scheme.table, scheme.table.T)
    return is_even and scheme.deletion == scheme.insertion


def _packed(A: _Side, B: _Side, plan: _Plan, is_half: bool) -> dp.Pairs:
    lengths = np.diff(B.offsets)
    order = lengths.argsort(kind="stable")
    width = dp.VECTOR_BYTES // plan.dtype.itemsize
    # Padding fills the first panel, of the shortest sequences, where it costs the least.
    spare = -len(lengths) % width
    padded_size = lengths[order[width - 1 - spare :: width]].sum() * width
    is_long = lengths.mean() > _LONGEST_FULL_PANELS and not plan.uses_rises
    is_long = is_long and plan.scoring.table.size == 0  # a profile gains more than the cache loses
    is_ragged = padded_size > 2 * (lengths + width).sum()
    if is_long or is_ragged or max(lengths.max(), np.diff(A.offsets).max()) > _LONGEST_IN_PANELS:
        width, spare = 1, 0
    lanes = np.empty_like(order)
    lanes[order] = np.arange(spare, spare + len(order))
    lane_lengths = np.concatenate([np.zeros(spare, np.int64), lengths[order]])
    panel_offsets = np.concatenate([[0], lane_lengths[width - 1 :: width].cumsum() * width])

    panels = aligned_empty((panel_offsets[-1] + _SPARE,), _token_type(plan))
    panels.fill(B.n_codes)
    first_places = panel_offsets[lanes // width + 1] - width + lanes % width
    places = (first_places + B.offsets[:-1] * width).repeat(lengths)
    places -= np.arange(0, len(places) * width, width)
    panels[places] = B.codes
    tokens = A.codes.astype(panels.dtype)
    table = plan.scoring.table
    has_profile = width > 1 and 0 < len(table) * panels.nbytes < _PROFILE_BYTES
    profile = table.take(panels, axis=1) if has_profile else table[:0]
    layout = panels, panel_offsets, lane_lengths, lanes, profile
    return dp.Pairs(tokens, A.offsets, *layout, width, is_half)
