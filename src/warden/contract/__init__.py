"""Contracts: what acceptable means, the checks that decide it, and the loop that drives an agent to it."""
