"""The built-in types of check. Each module is imported only when a contract uses it."""
