"""What every package needs: errors, messages, paths, safe file access, state files and locks."""
