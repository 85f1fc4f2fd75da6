"""The FUSE file system through which the program sees the project and the home folder."""
