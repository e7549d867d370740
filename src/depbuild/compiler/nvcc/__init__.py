"""The steps of nvcc."""
