import numpy as np

def elect(
    edges: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None,
    codes: np.ndarray,
    n_classes: int,
    winners: np.ndarray,
) -> None: ...
def share(
    edges: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None,
    codes: np.ndarray,
    table: np.ndarray,
) -> None: ...
def average(
    edges: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray | None,
    targets: np.ndarray,
    table: np.ndarray,
) -> None: ...
