"""The CPU that kernels are compiled for: this machine's, unless Numba is told another."""

from numba.core.registry import cpu_target

TRIPLE, NAME, _FLAGS = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+"))

REGISTER_BYTES = 64 if "avx512f" in FEATURES else 32 if "avx2" in FEATURES else 16
REGISTER_COUNT = 32 if "avx512f" in FEATURES or TRIPLE.startswith(("aarch64", "arm64")) else 16
