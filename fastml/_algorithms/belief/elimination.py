"""Exact inference by variable elimination (Zhang and Poole, 1994).

Factors hold logarithms, so no amount of evidence underflows, and -inf means truly impossible.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_tasks

_SLICE = 1 << 16  # cells of a product that are formed at once


class Factor(NamedTuple):
    """A table of logarithms with an axis for each variable."""

    variables: tuple[int, ...]
    logs: np.ndarray


def joint_logs(
    parents: Sequence[Sequence[int]],
    tables: Sequence[np.ndarray],
    asked: Sequence[int],
    evidence: Mapping[int, int],
) -> np.ndarray:
    """Return log P(asked, evidence), with an axis for each asked variable."""
    sizes = [table.shape[-1] for table in tables]
    fixed = {variable: state for variable, state in evidence.items() if variable not in asked}
    factors = []
    with np.errstate(divide="ignore"):
        # Any other variable's table would sum to one.
        for variable in _ancestors(parents, [*asked, *evidence]):
            family = *parents[variable], variable
            table = tables[variable][tuple(fixed.get(member, slice(None)) for member in family)]
            if variable in evidence and variable not in fixed:
                table = table * (np.arange(sizes[variable]) == evidence[variable])
            factors.append(Factor(tuple(v for v in family if v not in fixed), np.log(table)))

    steps = list(_greedy_order(factors, sizes, set(asked)))
    rank = {variable: place for place, (variable, _) in enumerate(steps)}
    # A factor waits in the bucket of its first variable to go; the last bucket is the answer's.
    buckets: list[list[Factor]] = [[] for _ in range(len(steps) + 1)]

    def bucket_of(variables: Iterable[int]) -> int:
        return min((rank[v] for v in variables if v in rank), default=len(steps))

    _require_room([(scope, bucket_of(scope)) for _, scope in steps], sizes)
    for factor in factors:
        buckets[bucket_of(factor.variables)].append(factor)
    for (variable, scope), bucket in zip(steps, buckets, strict=False):
        buckets[bucket_of(scope)].append(_sum_out(bucket, variable, scope, sizes))
        bucket.clear()
    return _product(buckets[-1], tuple(asked), sizes)


def _ancestors(parents: Sequence[Sequence[int]], variables: list[int]) -> list[int]:
    found: set[int] = set()
    while variables:
        if (variable := variables.pop()) not in found:
            found.add(variable)
            variables += parents[variable]
    return sorted(found)


def _greedy_order(
    factors: list[Factor], sizes: list[int], kept: set[int]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield each variable to sum out, with the variables of the factor that this leaves.

    The next is the one that links the fewest unlinked pairs, then that leaves the smallest factor.
    """
    neighbours: dict[int, set[int]] = defaultdict(set)
    for factor in factors:
        for variable in factor.variables:
            neighbours[variable] |= set(factor.variables) - {variable}

    def cost(variable: int) -> tuple[float, float, int]:
        around = neighbours[variable]
        if len(around) > 64:  # far too large as it stands, so not worth a count
            return math.inf, len(around), variable
        fill = sum(len(around - neighbours[other]) - 1 for other in around)
        return fill, math.prod(sizes[other] for other in around), variable

    costs = {variable: cost(variable) for variable in neighbours.keys() - kept}
    queue = sorted(costs.values())
    while queue:
        if costs.get(variable := (entry := heapq.heappop(queue))[-1]) != entry:
            continue  # outdated
        del costs[variable]
        around = neighbours.pop(variable)
        _require_cells(math.prod(sizes[other] for other in around))
        yield variable, tuple(sorted(around))
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {other, variable}
        for other in around - kept:
            costs[other] = cost(other)
            heapq.heappush(queue, costs[other])


def _require_room(steps: list[tuple[tuple[int, ...], int]], sizes: list[int]) -> None:
    """Refuse a plan whose factors, each kept until its bucket's turn, would not fit together."""
    waiting, held = [0] * (len(steps) + 1), 0
    for step, (scope, bucket) in enumerate(steps):
        cells = math.prod(sizes[variable] for variable in scope)
        _require_cells(held + cells)
        waiting[bucket] += cells
        held += cells - waiting[step]


def _require_cells(n_cells: int) -> None:
    advice = "Ask about fewer variables, give more evidence, or estimate the answer from a sample."
    require_memory(8 * min(n_cells, 10**30), "This query", advice)


def _aligned(factor: Factor, variables: tuple[int, ...]) -> np.ndarray:
    """Return a view of the factor with these axes, of length one where it has none."""
    axes = [factor.variables.index(v) for v in variables if v in factor.variables]
    widen = tuple(slice(None) if v in factor.variables else None for v in variables)
    return factor.logs.transpose(axes)[widen]


def _product(factors: list[Factor], variables: tuple[int, ...], sizes: list[int]) -> np.ndarray:
    logs = np.zeros([sizes[variable] for variable in variables])
    for factor in factors:
        logs += _aligned(factor, variables)
    return logs


def _sum_out(
    factors: list[Factor], variable: int, scope: tuple[int, ...], sizes: list[int]
) -> Factor:
    """Multiply the factors and sum over `variable`, a slice of the result at a time."""
    result = np.empty([sizes[member] for member in scope])
    n_outer = 0
    while n_outer < len(scope) and math.prod(result.shape[n_outer:]) * sizes[variable] > _SLICE:
        n_outer += 1
    outer, inner = scope[:n_outer], (variable, *scope[n_outer:])
    factors.sort(key=lambda factor: factor.logs.size)  # small ones are added before they spread
    views = [_aligned(factor, outer + inner) for factor in factors]

    def sum_slice(number: int) -> None:
        place = np.unravel_index(number, result.shape[:n_outer])
        logs = np.zeros(())
        for view in views:
            logs = logs + view[tuple(i % n for i, n in zip(place, view.shape, strict=False))]
        top = np.maximum(logs.max(axis=0), -1e300)
        with np.errstate(divide="ignore"):
            result[place] = np.log(np.exp(logs - top).sum(axis=0)) + top

    run_tasks(sum_slice, math.prod(result.shape[:n_outer]))
    return Factor(scope, result)
