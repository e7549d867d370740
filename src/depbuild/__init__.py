"""Build CUDA libraries into conda packages. The public Python API is `depbuild.arch`."""

__version__ = "0.5.0"
