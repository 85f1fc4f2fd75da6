"""Folder trust: which of a repository's settings are off, and what the user has turned on."""
