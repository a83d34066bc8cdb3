"""numba kernels: the operators' CPU implementations."""
