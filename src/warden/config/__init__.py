"""Finds and reads the policy files and the user's registries. What they mean is the policy package's job."""
