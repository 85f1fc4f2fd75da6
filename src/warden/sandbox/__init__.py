"""The walls: what a sandbox is, how it is started, and how the terminal reaches it."""
