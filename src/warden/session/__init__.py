"""Wires the view, the sandbox and the proxy together for one run."""
