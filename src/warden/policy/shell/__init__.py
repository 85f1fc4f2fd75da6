"""What a shell line would do, part by part. Nothing here runs anything or looks at a file."""

from warden.policy.shell.line import Line, Part, analyse

__all__ = ["Line", "Part", "analyse"]
