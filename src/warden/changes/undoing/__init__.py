"""Undo and redo: what can go back, and the steps that take it there."""
