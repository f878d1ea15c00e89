import pytest

from fastml._runtime.blas import single_threaded_blas


@pytest.fixture(autouse=True)
def _small_lapack_calls():
    """The oracles are small, and on a busy machine BLAS threads slow them a hundredfold."""
    with single_threaded_blas():
        yield
