"""torch's builds, the CUDA toolkits and the GPUs, and the rules for which of them fit together."""
