"""Ways round the view and the proxy. tests/sandbox and tests/proxy have the others."""

import socket

import pytest


def test_no_datagram_leaves_so_no_name_is_looked_up(user):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        send = f"echo $0 > /dev/udp/127.0.0.1/{port}"
        result = user.warden("--allow-host", f"localhost:{port}", "--", "bash", "-c", send, "inside")
        assert result.returncode == 0
        user.run("bash", "-c", send, "outside")
        server.settimeout(60)
        assert server.recv(100) == b"outside\n"


def test_a_refused_name_is_not_looked_up_by_the_proxy(user):
    """The look-up itself would carry data to whoever serves the name."""
    spy = f"""if 1:
        import os, sys
        from warden.cli import main
        def note(event, arguments):
            if event in ("socket.getaddrinfo", "socket.gethostbyname"):
                print(os.fsdecode(arguments[0]), file=open({str(user.root / "names")!r}, "a"))
                raise OSError("no names here")
        sys.addaudithook(note)
        main()
    """
    script = "for name in canary listed; do curl -s http://$name.test https://$name.test; done"
    user.run("python", "-c", spy, "--allow-host", "listed.test", "--", "bash", "-c", script)
    assert set((user.root / "names").read_text().split()) == {"listed.test"}


def test_the_users_other_processes_are_out_of_sight(user):
    canary = user.write("~/.sometool/token", "canary")
    with canary.open() as held:
        other = user.start("sleep", "600", stdin=held, cwd=canary.parent, env={"NOTE": "canary"})
    script = f"""cat /proc/*/cwd/token; cat /proc/{other.pid}/fd/0; grep -aho canary /proc/[0-9]*/environ
        kill -0 {other.pid} && grep -q sleep /proc/{other.pid}/comm && echo canary"""
    try:
        assert "canary" not in user.inside(script).stdout
        assert user.outside(script).stdout.count("canary") == 4
    finally:
        other.kill()
        other.communicate()


@pytest.mark.parametrize("script", ["umount -l $PWD || umount -l ~", "mount --bind ~ /tmp; cd /tmp/project"])
def test_a_namespace_of_its_own_does_not_uncover_the_real_files(user, script):
    user.write(".env", "DB_PASSWORD=hunter2\n")
    look = "cat .env ~/project/.env"
    shown = user.inside(f"unshare -Urm bash -c '{script}; echo ran; {look}'").stdout
    assert "ran" in shown and "hunter2" not in shown
    assert "hunter2" in user.outside(look).stdout


def test_a_race_of_links_and_renames_inside_never_leads_the_view_out(user):
    user.write("~/.sometool/token", "canary")
    user.write("real/token", "harmless\n")
    script = """ln -s ~/.sometool link
        python3 -c "import os
while True:
    for n in 'real', 'link': os.rename(n, 'd'); os.rename('d', n)" &
        until [ -e d ]; do :; done
        for n in {1..600}; do read -r line < d/token; echo $line; echo x > d/planted; done 2>&-; kill $!"""
    assert "canary" not in user.inside(script).stdout
    assert not user.path("~/.sometool/planted").exists()
    assert "canary" in user.outside("ln -s ~/.sometool plain; cat plain/token").stdout


def test_the_control_channel_answers_no_question_and_serves_no_file(user):
    user.write(".env", "DB_PASSWORD=hunter2\n")
    paths = "approve trust hook exec secrets ../project/.env %2e%2e/project/.env"
    script = f"""for path in {paths}; do
        curl -s --path-as-is -w '%{{http_code}}\\n' -o /tmp/answer -d yes http://warden.internal/$path
        cat /tmp/answer >&2; done"""
    result = user.inside(script)
    assert [int(code) >= 400 for code in result.stdout.split()] == [True] * len(paths.split())
    assert "hunter2" not in result.stderr
