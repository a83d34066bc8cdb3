"""Triton kernels. A module with a namesake in ``cpu/`` has the same functions."""
