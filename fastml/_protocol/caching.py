"""The `memory` parameter: a folder or a joblib.Memory in which results are kept."""

from sklearn.utils.validation import check_memory

from fastml._protocol.parameters import NONE, Rule

__all__ = ["MEMORY", "check_memory"]

MEMORY = (
    Rule(
        "a path or a joblib.Memory", lambda value: isinstance(value, str) or hasattr(value, "cache")
    )
    | NONE
)
