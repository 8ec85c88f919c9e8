"""Faults in how the run uses its GPUs, and of the GPUs themselves."""
