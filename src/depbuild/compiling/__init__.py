"""Driving CMake, Ninja and ccache. `depbuild.steps.compile` puts these together."""
