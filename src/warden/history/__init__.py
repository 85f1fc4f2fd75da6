"""Git inside the sandbox: history without its secrets, and commits without placeholders."""
