"""Writing a project's own files: what `init`, `new`, `bump` and `lock` do."""
