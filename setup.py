"""Declares the Cython extension; everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import setup

setup(ext_modules=cythonize("fastml/_ext/*.pyx"))
