"""A synthetic history of the folder that is named, for `git fast-import`.

Each commit finishes the drafts of the one before, and adds the first halves of a few more files.
"""

import os
import sys

COMMITS = 30_000


def data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def change(path: bytes, draft: bool) -> bytes:
    if os.path.islink(path):
        return b"M 120000 inline %s\n%s" % (path, data(os.readlink(path)))
    with open(path, "rb") as file:
        content = file.read()
    mode = 755 if os.stat(path).st_mode & 0o100 else 644
    return b"M %d inline %s\n%s" % (mode, path, data(content[: len(content) // 2] if draft else content))


def main() -> None:
    os.chdir(sys.argv[1])
    paths = []
    for folder, inner, names in os.walk(b"."):
        inner[:] = sorted(name for name in inner if name != b".git")
        names += [name for name in inner if os.path.islink(os.path.join(folder, name))]
        paths += [os.path.join(folder, name)[2:] for name in sorted(names)]
    drafts: list[bytes] = []
    for number in range(1, COMMITS + 1):
        added = paths[(number - 1) * len(paths) // (COMMITS - 1) : number * len(paths) // (COMMITS - 1)]
        when = 1_000_000_000 + number * 20_000
        lines = [b"commit refs/heads/main\ncommitter Pat <pat@example.com> %d +0000\n" % when]
        lines += [data(b"Step %d" % number), *(change(path, False) for path in drafts)]
        sys.stdout.buffer.writelines([*lines, *(change(path, True) for path in added)])
        drafts = added


if __name__ == "__main__":
    main()
