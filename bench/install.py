"""`npm ci` with an empty cache, from a registry on loopback."""

import base64
import json
import os
import tempfile
from functools import partial
from pathlib import Path

from bench import measure, trees
from tests.proxy.servers import Server
from tests.user import TOOLS, User


def tarballs(user: User) -> dict[str, Path]:
    """Give the lock file the usual addresses. Each leads to its tarball in the cache that setup filled."""
    lock, found = json.loads(user.read("package-lock.json")), {}
    for place, entry in lock["packages"].items():
        if place:
            name = entry.get("name") or place.rpartition("node_modules/")[2]
            path = f"/{name}/-/{name.rpartition('/')[2]}-{entry['version']}.tgz"
            entry["resolved"] = f"https://registry.npmjs.org{path}"  # npm reads this as "my registry".
            kind, _, encoded = entry["integrity"].partition("-")
            digest = base64.b64decode(encoded).hex()
            found[path] = (
                TOOLS / "npm-cache/_cacache/content-v2" / kind / digest[:2] / digest[2:4] / digest[4:]
            )
    user.write("package-lock.json", json.dumps(lock))
    return found


def put_away(user: User) -> int:
    """Count the installed files. Moved, not removed: ext4 is slow to give out inodes that were just freed."""
    count = sum(len(names) for _, _, names in os.walk(user.path("node_modules")))
    os.rename(user.path("node_modules"), tempfile.mkdtemp(dir=user.root))
    os.sync()
    return count


def main() -> None:
    user = trees.user_with("rxjs")
    files, count = tarballs(user), put_away(user)
    with Server(lambda handler: handler.reply(files[handler.path].read_bytes())) as registry:
        user.write("~/.npmrc", f"registry={registry.url}/\naudit=false\nupdate-notifier=false\n")

        def job(*guard: str) -> float:
            with tempfile.TemporaryDirectory() as cache:
                elapsed = trees.timed(user, [*guard, "npm", "ci", "--cache", cache])
            assert put_away(user) == count
            return elapsed

        samples = measure.interleave({"warden": partial(job, trees.WARDEN), "native": job}, 3, warm_up=0)
    measure.report(f"npm ci of {count:,} files (target: within 1.3 times)", samples, ours="native")


if __name__ == "__main__":
    main()
