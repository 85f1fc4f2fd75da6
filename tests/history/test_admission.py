"""No object that the program makes leads a checkout outside to show a secret."""

import hashlib
import zlib

import pytest

from tests.history.shop import leaked

BLOB = "id=$(git rev-parse HEAD~:deploy/prod.env)"
AS_LINK = {
    "commit": """tree=$(printf "120000 blob $id\\tlink" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m x $tree)""",
    "index": "git update-index --add --cacheinfo 120000,$id,deploy/prod.env",
}


@pytest.mark.parametrize(("way", "staged"), [("commit", False), ("commit", True), ("index", False)])
def test_a_secrets_blob_cannot_become_the_target_of_a_link(shop, way, staged):
    shop.with_history()
    script = f"{BLOB}; {AS_LINK[way]}"
    if staged:
        shop.warden("agent", "--", "bash", "-c", script)
    result = shop.warden("apply", "--yes") if staged else shop.inside(script)
    look = "git checkout -q HEAD -- link; git checkout-index -af; readlink link deploy/prod.env"
    assert not leaked(shop.outside(look).stdout)
    assert "hidden values as the link" in result.stderr
    assert leaked(shop.outside(f"{script}; {look}").stdout)


def test_an_ordinary_link_can_be_committed(shop):
    shop.with_history().guarded("ln -s app.py link; git add link; git commit -qm link")
    assert shop.git("ls-tree", "HEAD", "link").startswith("120000")


def test_a_commit_is_checked_however_it_is_compressed(shop):
    shop.with_history()
    tree = shop.outside(f'{BLOB}; printf "100644 blob $id\\tb.txt" | git mktree').stdout.strip()
    body = f"tree {tree}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n\nx\n".encode()
    data, packer = b"commit %d\0%b" % (len(body), body), zlib.compressobj()
    empty_blocks = b"\0\0\0\xff\xff" * 300_000  # So that the type comes in two reads.
    start = packer.compress(data[:2]) + packer.flush(zlib.Z_SYNC_FLUSH)
    shop.write("object", start + empty_blocks + packer.compress(data[2:]) + packer.flush())
    id = hashlib.sha1(data).hexdigest()
    folder = f".git/objects/{id[:2]}"
    put = f"mkdir -p {folder}; cp object {folder}/tmp_obj_a; mv {folder}/tmp_obj_a {folder}/{id[2:]}"
    result = shop.inside(f"git status; {put}")
    assert not leaked(shop.outside(f"git show {id}:b.txt").stdout)
    assert "hidden values as b.txt" in result.stderr
    assert leaked(shop.outside(f"{put}; git show {id}:b.txt").stdout)
