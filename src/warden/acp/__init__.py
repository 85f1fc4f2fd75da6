"""The editor's door: an Agent Client Protocol relay, its transports and the harness register."""
