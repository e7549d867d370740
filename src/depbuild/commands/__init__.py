"""What the commands that are more than a build do. `cli` only reads their options."""
