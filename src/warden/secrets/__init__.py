"""The secrets of one project: finding them before a run, and keeping them while their files are edited."""
