"""Which folders count as a tool's, and which as the user's."""

import pytest

from warden.changes.rebuildable import rebuildable_folder_of


@pytest.mark.parametrize(
    ("present", "path", "folder"),
    [
        ("", "web/node_modules/a/node_modules/b/index.js", "web/node_modules"),
        ("", "node_modules", ""),
        ("", "venv/lib/python3/site-packages/a.py", "venv/lib/python3/site-packages"),
        ("venv/pyvenv.cfg", "venv/lib/python3/site-packages/a.py", "venv"),
        ("app/pyvenv.cfg", "app/main.py", ""),
        ("", "target/notes.txt", ""),
        ("Cargo.toml", "target/debug/a.rlib", "target"),
        ("Cargo.toml", "docs/target/notes.txt", ""),
        ("target/CACHEDIR.TAG", "target/debug/a.rlib", "target"),
        ("data/CACHEDIR.TAG", "data/labels.csv", ""),
        ("package.json", "build/release.sh", ""),
        ("app/build.gradle", "app/build/a.class", "app/build"),
        ("", ".git/refs/heads/node_modules/fix", ""),
    ],
)
def test_a_common_name_needs_a_mark(tmp_path, present, path, folder):
    if present:
        (tmp_path / present).parent.mkdir(exist_ok=True)
        (tmp_path / present).touch()
    assert rebuildable_folder_of(str(tmp_path), path) == folder
