"""Declares the Cython extension; everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

FLAGS = [
    "-ffp-contract=off",  # a fused multiply-add would make distances depend on the CPU
    "-fno-math-errno",
    "-fno-trapping-math",
    # At -O3, GCC unrolls a loop over lanes before it can vectorise it. These do so afterwards.
    "-O2",
    "-ftree-vectorize",
    "-fpeel-loops",
    "-g0",
]
DIRECTIVES = {"boundscheck": False, "wraparound": False, "cdivision": True}

extension = Extension("*", ["fastml/_ext/*.pyx"], extra_compile_args=FLAGS)
setup(
    ext_modules=cythonize(extension, compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": True}},
)
