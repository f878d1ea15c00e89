from typing import Any

class Coded:
    codes: bytes
    offsets: bytes
    n_codes: int
    n_tokens: int
    longest: int
    is_wide: bool
    def __init__(self, codes: bytes, offsets: bytes, n_codes: int) -> None: ...

def read(left: Any, right: Any = ...) -> Coded | None: ...
def columns(moves: bytes, i: int, j: int, a: Any = None, b: Any = None) -> list[Any]: ...
