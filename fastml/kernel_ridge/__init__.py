"""Kernel ridge regression."""

from fastml.kernel_ridge._kernel_ridge import KernelRidge

__all__ = ["KernelRidge"]
