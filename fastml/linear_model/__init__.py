"""Linear models, on one set of losses, penalties and solvers."""

# The bases of the linear models of other families.
from fastml.linear_model._base import LinearClassifier as LinearClassifier
from fastml.linear_model._base import LinearRegressor as LinearRegressor
from fastml.linear_model._base import SparseCoefMixin as SparseCoefMixin

__all__: list[str] = []
