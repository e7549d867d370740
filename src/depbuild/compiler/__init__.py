"""Standing in front of the compilers: their caches, and the steps of nvcc."""
