"""The change set: what a session did to a project, and its review, apply and undo."""
