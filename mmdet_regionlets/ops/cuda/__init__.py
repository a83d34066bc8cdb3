"""Triton kernels. Each module has the functions of its namesake in ``cpu/``."""
