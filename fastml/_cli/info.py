"""`python -m fastml info`."""

import os
import platform
from importlib.metadata import version

import fastml
from fastml._cli.targets import Target
from fastml._runtime import cpu
from fastml._runtime.cache import cache_folder, current_entries
from fastml._runtime.threads import thread_count

_LIBRARIES = "numpy", "scipy", "numba", "llvmlite", "scikit-learn"
_VECTOR_FEATURES = "neon", "dotprod", "sse4.2", "avx2", "fma", "avxvnni", "avx512f", "avx512vnni"


def report() -> str:
    """Describe what decides fastml's speed here."""
    instructions = ", ".join(name for name in _VECTOR_FEATURES if name in cpu.FEATURES)
    rows = {
        "fastml": fastml.__version__,
        "Python": f"{platform.python_version()} on {cpu.TRIPLE}",
        "libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
        "threads": f"{thread_count()} of this machine's {os.cpu_count()} cores",
        "vectors": f"{8 * cpu.REGISTER_BYTES} bits ({instructions or 'baseline instructions'})",
        "cache": cache_folder(),
        "cache fits": _cache_verdict(),
        "cpu": Target.parse(None),
    }
    return "\n".join(f"{name:12}{value}" for name, value in rows.items())


def _cache_verdict() -> str:
    if entries := current_entries():
        return f"yes: {len(entries)} kernels are compiled for this machine"
    found = {entry.parent for entry in cache_folder().parent.glob("*/*.nbc")}
    if cache_folder() in found:
        reason = "it was filled by another version of fastml"
    elif found:
        names = ", ".join(sorted(folder.name for folder in found))
        reason = f"it was filled for another CPU, Python or Numba ({names})"
    else:
        reason = "it is empty"
    return f"no: {reason}, so kernels will compile on first use"
