"""The only way out of the sandbox: the proxy, its credentials and the port bridges."""
