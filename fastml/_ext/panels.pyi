import numpy as np

from fastml._ext.coded import Coded

PANEL_SHAPE: tuple[int, int]

def compare_panels(
    coded: Coded,
    start: int,
    stop: int,
    first: int,
    columns: np.ndarray,
    substitution: int,
    counts_common: bool,
    is_half: bool,
    out: np.ndarray,
) -> None: ...
def compare_cells(
    coded: Coded, first: int, insertion: int, deletion: int, substitution: int, out: np.ndarray
) -> None: ...
