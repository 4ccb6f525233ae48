"""Numba kernels over byte buffers, shared by the input readers and the jobs."""
