"""The proxy, beside srt's and none. The servers are on loopback, so nothing but the proxy adds delay."""

import os
import statistics
import sys
import time
from functools import partial

from bench import measure, trees
from tests.proxy.servers import KEY, Company, Server
from tests.user import User

MEGABYTES, REQUESTS, TOKENS = 1000, 500, 300
BLOCK = os.urandom(1_000_000)
# Both guards exempt localhost from their proxies, unless curl is told otherwise.
CURL = "curl -fsS --noproxy '' --cacert ca.pem -o /dev/null -w '%{size_download}\\n'"
# The clock is read inside, so that start-up is left out. srt's proxy takes a moment more to listen.
TIMER = """sleep 0.2; start=$EPOCHREALTIME
{job} | awk '{{n += $1}} END {{print n}}'; echo $start $EPOCHREALTIME"""
LISTENER = """import http.client, os, sys, time
connection = http.client.HTTPSConnection("localhost", int(sys.argv[1]))
connection.request("POST", "/tokens", headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
print(*[time.monotonic() - float(line[6:]) for line in connection.getresponse() if line.strip()])"""


def tokens():
    for _ in range(TOKENS):
        time.sleep(0.003)
        yield b"data: %f\n\n" % time.monotonic()


def answer(handler) -> None:
    if handler.path == "/bulk":
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MEGABYTES * len(BLOCK)))
        for _ in range(MEGABYTES):
            handler.wfile.write(BLOCK)
    elif handler.path == "/tokens":
        assert handler.headers["x-api-key"] == KEY
        handler.stream(tokens(), "Content-Type: text/event-stream\r\n")
    else:
        handler.reply(BLOCK[:1000], headers=[("Connection", "close")] * handler.close_connection)


def downloads(user: User, title: str, server: Server, arguments: str, size: int) -> None:
    def job(guard: list[str]) -> float:
        done = user.run(*guard, "bash", "-c", TIMER.format(job=f"{CURL} {arguments}"))
        assert done.returncode == 0, done.stderr
        received, start, end = map(float, done.stdout.split())
        assert received == size, done.stdout + done.stderr
        return (end - start) * 1000

    guards = {
        "warden": [trees.WARDEN, "--allow-host", f"localhost:{server.port}", "--"],
        "srt": trees.srt(user, ("localhost",)),
        "no proxy": [],
    }
    jobs = {name: partial(job, guard) for name, guard in guards.items()}
    measure.compare(f"Proxy: {title} (target: twice srt's rate, or within 20% of no proxy)", jobs, 3)


def streamed(user: User, server: Server) -> None:
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"https://localhost:{server.port}"}
    env["SSL_CERT_FILE"] = str(user.path("ca.pem"))

    def job(*guard: str) -> float:
        done = user.run(*guard, os.path.realpath(sys.executable), "-c", LISTENER, str(server.port), env=env)
        delays = list(map(float, done.stdout.split()))
        assert len(delays) == TOKENS, done.stderr
        return statistics.median(delays) * 1000

    jobs = {"warden": partial(job, trees.WARDEN, "--profile", "claude", "--"), "no proxy": job}
    measure.compare("Proxy: a streamed token's delay, with the key put in (target: under 1 ms more)", jobs, 3)


def main() -> None:
    user = trees.user_with(None)
    company = Company(user.root)
    user.write("ca.pem", company.file.read_bytes())
    with Server(answer, company.context("localhost")) as secure, Server(answer) as plain:
        https, http = f"https://localhost:{secure.port}", f"http://localhost:{plain.port}"
        downloads(user, f"{MEGABYTES} MB over HTTPS", secure, f"{https}/bulk", MEGABYTES * len(BLOCK))
        for title, server, arguments in (
            ("on one HTTPS connection", secure, https),
            ("each on a new HTTPS connection", secure, f"-H 'Connection: close' {https}"),
            ("in plain HTTP", plain, http),
        ):
            many = f"{arguments}/'[1-{REQUESTS}]'"
            downloads(user, f"{REQUESTS} small requests {title}", server, many, REQUESTS * 1000)
        streamed(user, secure)


if __name__ == "__main__":
    main()
