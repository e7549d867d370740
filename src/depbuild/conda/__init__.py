"""Conda environments from conda-forge, with no conda installed."""
