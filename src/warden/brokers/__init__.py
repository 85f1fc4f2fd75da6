"""What a program may use without holding it: hosts, logins, signing keys, local services and MCP servers."""
