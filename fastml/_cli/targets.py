"""CPUs to compile for, as users name them and as Numba is told of them."""

from typing import NamedTuple

from llvmlite import binding

from fastml._runtime import cpu

_HOST = binding.get_host_cpu_features()  # every feature of the architecture, and whether it is here
_BASELINE = {"64bit", "sse2", "neon"} & _HOST.keys()
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
# The x86-64 psABI's levels, and the baseline of any architecture.
LEVELS = {"generic": frozenset[str](), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}


class Target(NamedTuple):
    """LLVM's name for a CPU, and the features that kernels may use on it."""

    name: str
    features: frozenset[str]

    @classmethod
    def parse(cls, text: str | None) -> "Target":
        """Read a level, or what `str` gives. None is the CPU that this process compiles for."""
        if text is None:
            return cls(cpu.NAME, cpu.FEATURES)
        name, colon, features = text.partition(":")
        if not colon and name not in LEVELS:
            raise ValueError(
                f"--cpu must be one of {', '.join(LEVELS)}, or the description that "
                f"'python -m fastml info' prints on the deployment's machine; got {text!r}."
            )
        target = cls(name, frozenset(features.split(",")) - {""} if colon else LEVELS[name])
        if unknown := target.features - _HOST.keys():
            raise ValueError(
                f"--cpu {name} has features that {cpu.TRIPLE} does not know, such as "
                f"{min(unknown)!r}. Compile on a machine of the deployment's architecture."
            )
        if colon and name not in LEVELS and not target.features >= _BASELINE:
            raise ValueError(f"--cpu {text} is cut short. Copy the whole line that info prints.")
        return target

    def __str__(self) -> str:
        return f"{self.name}:{','.join(sorted(self.features))}"

    def environment(self) -> dict[str, str]:
        """Return the variables under which Numba compiles for exactly this target."""
        flags = [f"+{feature}" for feature in sorted(self.features)]
        if self.name not in LEVELS:  # a virtual machine may lack what its CPU's name implies
            absent = _HOST.keys() - self.features
            flags = [f"-{feature}" for feature in sorted(absent)] + flags
        return {"NUMBA_CPU_NAME": self.name, "NUMBA_CPU_FEATURES": ",".join(flags)}

    def runnable_part(self) -> "Target":
        """Return the most of this target that this machine can run."""
        host = {feature for feature, is_on in _HOST.items() if is_on}
        return self if self.features <= host else Target("generic", self.features & host)
