"""doit's tasks: one for each recipe in recipes/. Try `doit list` and `doit build NAME`."""

from depbuild.tasks import doit_config, task_recipes

__all__ = ["DOIT_CONFIG", "task_recipes"]
DOIT_CONFIG = doit_config()


def task_notes():
    return {
        "actions": ["cp notes.txt notes.out"],
        "file_dep": ["notes.txt"],
        "targets": ["notes.out"],
    }
