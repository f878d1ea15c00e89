import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse

CHUNKS = (0, 170, 1, 0, 229, 60, 60, 60, 10, 10)  # uneven, empty, and more than one merge takes
N_ROWS = sum(CHUNKS)


def split(data, chunks=CHUNKS):
    return da.from_array(data, chunks=(chunks, *data.shape[1:]), asarray=not sparse.issparse(data))


def problem(n_classes=3, n_features=5, n_rows=N_ROWS):
    """Return rows sorted by class, their labels, a numeric target and weights."""
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(n_classes, size=n_rows))
    X = rng.normal(size=(n_rows, n_features)) + 2 * np.eye(n_classes, n_features)[labels]
    weights = rng.integers(3, size=n_rows).astype(float)
    weights[-10:] = 0  # a whole block
    return X, labels, X @ rng.normal(size=n_features) + rng.normal(size=n_rows), weights


def merged_frame():
    """Return the result of a merge, in which y is twice x."""
    table = pd.DataFrame({"key": range(N_ROWS), "x": problem()[2]})
    table["y"] = 2 * table["x"]
    return dd.from_pandas(table, 4).merge(dd.from_pandas(table[["key"]], 4), on="key")
