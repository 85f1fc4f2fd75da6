"""Warden: the guard around a coding agent or package manager."""
