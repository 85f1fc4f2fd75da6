"""The one rule for whether a change may land: live, at apply, after an install and in the home copy."""
