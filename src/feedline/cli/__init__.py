"""The `feedline` command: one module for each subcommand."""
