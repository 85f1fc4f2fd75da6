"""Git in a live session: the view serves objects and an index that hold no secret."""
