"""What the tests of MAGMA's recipe share."""

import shutil

from support.projects import REPOSITORY


def add_mocked_launches(project):
    """Makes the recipe's test check, with no GPU, which failed launches leave a CUDA error."""
    shutil.copytree(REPOSITORY / "tests/data/magma-mock", project.root / "recipes/magma/test/mock")
    project.append("recipes/magma/test/CMakeLists.txt", "add_subdirectory(mock)\n")
