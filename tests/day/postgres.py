"""A real Postgres on loopback, whose user `shop` has PASSWORD. It offers TLS, as Debian's does.

database = Postgres(user, stack); user.write(".env", f"DATABASE_URL={database.url}\\n")
"""

import glob
import signal

from tests.day.forge import free_port, keep_running
from tests.terminal import until
from warden.proxy import certificates

PASSWORD = "Tr0ub4dor" + "-kX92mQ7vLp"
PROGRAMS = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")


class Postgres:
    def __init__(self, user, stack, start=True):
        self._user, self._stack = user, stack
        self.folder, self.port = user.root / "postgres", free_port()
        self.url = f"postgresql://shop:{PASSWORD}@localhost:{self.port}/postgres"
        (user.root / "password").write_text(PASSWORD)
        options = ["-U", "shop", "--pwfile", user.root / "password", "-A", "scram-sha-256", "--no-sync"]
        made = user.run(f"{PROGRAMS}/initdb", "--locale=C", "-E", "UTF8", *options, self.folder)
        assert made.returncode == 0, made.stderr
        pair = certificates.new_authority(30)
        for name in ("server.crt", "server.key"):
            (self.folder / name).touch(0o600)
            (self.folder / name).write_bytes(pair)
        if start:
            self.start()

    def start(self):
        options = ["-D", self.folder, "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-F", "-l"]
        server = keep_running(self._user, self._stack, f"{PROGRAMS}/postgres", *options)
        self._stack.callback(server.send_signal, signal.SIGQUIT)
        ready = (f"{PROGRAMS}/pg_isready", "-h", "127.0.0.1", "-p", str(self.port))
        until(lambda: self._user.run(*ready).returncode == 0)

    def query(self, *statements):
        commands = [word for statement in statements for word in ("-c", statement)]
        result = self._user.run(f"{PROGRAMS}/psql", "-XAtq", self.url, *commands)
        assert result.returncode == 0, result.stderr
        return result.stdout
