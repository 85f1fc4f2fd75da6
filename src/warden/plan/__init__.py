"""All that is known before a run: the options, the project, the policies and the home folder's layout."""
