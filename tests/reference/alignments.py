"""Alignments by listing every one, and by the textbook table."""

from itertools import groupby

import numpy as np


def every_alignment(m, n):
    """Yield each list of columns (i, j) that uses up range(m) and range(n)."""
    if m == n == 0:
        yield []
    for down, across in (1, 1), (1, 0), (0, 1):
        if m >= down and n >= across:
            last = m - 1 if down else None, n - 1 if across else None
            yield from ([*head, last] for head in every_alignment(m - down, n - across))


def score_of(columns, a, b, pair, deletion, insertion, opening=0):
    total = 0
    for (is_inserted, is_deleted), run in groupby(columns, lambda c: (c[0] is None, c[1] is None)):
        if is_inserted or is_deleted:
            total += opening + len(list(run)) * (insertion if is_inserted else deletion)
        else:
            total += sum(pair(a[i], b[j]) for i, j in run)
    return total


def best_global(a, b, *scoring):
    return max(score_of(columns, a, b, *scoring) for columns in every_alignment(len(a), len(b)))


def best_local(a, b, *scoring):
    left, right = ({s[i:j] for j in range(len(s) + 1) for i in range(j + 1)} for s in (a, b))
    return max(best_global(x, y, *scoring) for x in left for y in right)


def smith_waterman(a, b, pair, gap, opening):
    best = np.zeros((len(a) + 1, len(b) + 1))
    costs = opening + gap * np.arange(max(len(a), len(b)), 0, -1)
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            gapped = max((best[:i, j] + costs[-i:]).max(), (best[i, :j] + costs[-j:]).max())
            best[i, j] = max(0, best[i - 1, j - 1] + pair(x, y), gapped)
    return best.max()
