"""Where the secrets are in bytes, and how to mask and restore them. Nothing here does I/O."""
