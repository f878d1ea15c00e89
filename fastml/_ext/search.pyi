from typing import Any

import numpy as np

PACKET: int

class Searcher:
    def __init__(
        self,
        index: Any,
        checkpoint: Any,
        k: int = 0,
        eps: float = 0,
        packet: int = ...,
        shortlists: bool = False,
    ) -> None: ...
    def nearest(
        self,
        queries: np.ndarray,
        slots: np.ndarray,
        distances: np.ndarray,
        neighbors: np.ndarray,
    ) -> int: ...
    def within(
        self,
        queries: np.ndarray,
        slots: np.ndarray,
        radii: np.ndarray,
        places: np.ndarray,
        distances: np.ndarray | None = None,
        neighbors: np.ndarray | None = None,
    ) -> int: ...

def can_shortlist(index: Any, k: int) -> bool: ...
def reduced_radii(metric: Any, radii: np.ndarray) -> np.ndarray: ...
