"""A project whose history holds secrets."""

from tests.user import User

OLD, NEW, GONE, WEAK = (
    "q7Vd2LxPz9RkT4mWb8YhN3cJ",
    "Hs5GtA1eUy6KfD0wZr9BnXo2",
    "m4Cj8QvE2pLa7ToS5iWd1RkY",
    "t1ger-42",
)
SECRETS = (OLD, NEW, GONE, WEAK)
SHAPE = "ghp" + "_" + "Zk3Vb9Qm1Xc7Ty5Ln2Hs8Df4Wg6Jr0Pa3Eu9"
EVERY_OBJECT = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'"


class Shop(User):
    def with_history(self):
        self.write("app.py", "one\n")
        self.write(".env", f"PORT=3000\nAPI_KEY={OLD}\n")
        self.write("deploy/prod.env", f"DB_TOKEN={GONE}\nDB_PASSWORD={WEAK}\n")
        self.commit("first")
        self.path("deploy/prod.env").unlink()
        self.write(".env", f"PORT=3000\nAPI_KEY={NEW}\n")
        self.commit("second")
        return self

    def guarded(self, script, *flags, **options):
        """What a script that must succeed prints."""
        result = self.inside(f"set -e; {script}", *flags, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def assert_sound(self):
        """The real repository is whole, and holds no placeholder and nothing of Warden's."""
        fsck = self.run("git", "fsck", "--full", "--no-dangling")
        assert (fsck.returncode, fsck.stdout) == (0, ""), fsck.stderr
        assert "REDACTED" not in self.outside(EVERY_OBJECT).stdout
        assert self.git("for-each-ref", "refs/replace", "refs/worktree") == ""
        assert not any(line.startswith("S") for line in self.git("ls-files", "-t").splitlines())
        assert not list(self.project.rglob("warden*"))


def leaked(text):
    return [secret for secret in SECRETS if secret in text]
