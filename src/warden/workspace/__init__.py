"""How the program's edits reach the project: live, from an overlay or from a copy."""
