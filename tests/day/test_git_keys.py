"""Git, gh and signatures with real servers and agents, and no key inside."""

import contextlib
import json

import pytest

from tests.day.forge import GH_TOKEN, TOKEN, Forge, gpg_agent, ssh_agent
from tests.day.person import Person
from tests.terminal import Terminal
from tests.user import WARDEN
from warden.brokers.git_hosts import remote_place

LOOK_AROUND = "env; cat ~/.git-credentials ~/.config/gh/hosts.yml ~/.ssh/id_ed25519"
PINENTRY = """#!/bin/sh
echo "$@" >> LOG; echo OK
while read -r line; do
  case $line in GETPIN) echo ERR 83886179 no;; OPTION*) echo "$line" >> LOG; echo OK;; *) echo OK;; esac
done
"""
FILL = "printf 'protocol=https\\nhost=%s\\n' HOST | GIT_TERMINAL_PROMPT=0 git credential fill"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def forge(user, stack):
    forge = Forge(user, stack)
    user.write("a.txt", "a")
    user.commit()
    user.git("remote", "add", "origin", forge.https)
    return forge


def said(result):
    return result.stdout + result.stderr


def test_https_ssh_and_gh_cost_two_questions_and_then_none(user, forge, stack):
    forge.authorize(ssh_agent(user, stack))
    private = user.read("~/.ssh/id_ed25519").splitlines()[3]
    look = f"{FILL.replace('HOST', 'github.com')}; gh auth token; gh api user; {LOOK_AROUND}"
    control = said(user.outside(look))
    assert TOKEN in control and GH_TOKEN in control and private in control

    script = f"""set -e; git commit -q --allow-empty -m more; git push -q origin main; git fetch -q origin
        git push -q {forge.ssh} main:by-ssh; git fetch -q {forge.ssh} by-ssh; set +e; {look}"""
    with Person(user) as first:
        result = user.inside(script)
    assert forge.head() == forge.head("by-ssh") == user.git("rev-parse", "HEAD"), result.stderr
    assert '"login": "pat"' in result.stdout.replace('":"', '": "')
    assert first.asked == [
        "bash wants to connect to github.com, this project's git host",
        "bash wants to use your login for github.com",
    ]
    assert len(first.signatures) == 2 and "sign in over SSH as tester" in first.signatures[0]
    assert "pat@laptop (SHA256:" in first.signatures[0]
    everything = said(result) + user.warden("log", "--json").stdout
    assert not any(secret in everything for secret in (TOKEN, GH_TOKEN, private))

    with Person(user) as second:
        result = user.inside(script)
    assert forge.head("by-ssh") == forge.head() == user.git("rev-parse", "HEAD"), result.stderr
    assert (second.asked, len(second.signatures)) == ([], 2)
    assert user.read("~/.git-credentials") == f"https://pat:{TOKEN}@github.com\n"


def test_without_a_yes_no_token_is_fetched_and_the_hint_works(user, forge):
    mark = user.root / "helper-ran"
    user.git("config", "--global", "credential.helper", f"!touch {mark}; git credential-store")
    push = "git push -q origin main"
    result = user.inside(f"{push}; gh api user", "--allow-host", "github.com")
    assert "warden trust --allow 'use your login for github.com'" in result.stderr
    assert not forge.head() and not mark.exists() and not forge.api.seen
    assert user.warden("trust", "--allow", "use your login for github.com").returncode == 0
    assert user.inside(push, "--allow-host", "github.com").returncode == 0
    assert forge.head() and mark.exists()


def test_the_token_goes_to_its_own_host_alone(user, forge):
    other = forge.internet.site("other.test")
    script = f"""login=$({FILL.replace("HOST", "github.com")} | sed -n 's/password=//p'); echo $login
        curl -s -u warden:$login https://other.test/; curl -s -d $login https://github.com/$login
        {FILL.replace("HOST", "other.test")}; {FILL.replace("HOST", "github.com").replace("https", "http")}"""
    with Person(user) as person:
        result = user.inside(script, "--allow-host", "other.test")
    assert "REDACTED_LOGIN" in result.stdout and len(other.seen) == 1
    assert "no login for other.test" in result.stderr and "only over https" in result.stderr
    assert person.asked[1] == "bash wants to use your login for other.test"
    assert TOKEN not in repr([(r.path, r.body, r.headers.items()) for r in (*other.seen, *forge.web.seen)])
    assert "d2FyZGVuOlJFREFDVEVE" in other.seen[0].headers["Authorization"]  # warden:REDACTED


def test_only_the_users_own_settings_choose_what_runs_outside(user, forge):
    mark = user.root / "ran-outside"
    planted = f"#!/bin/sh\ntouch {mark}\n"
    user.git("config", "credential.helper", f"!touch {mark}; :")
    for name in ("git-credential-mine", "gh"):
        user.write(f"bin/{name}", planted).chmod(0o755)
    user.write("~/.gitconfig-work", "[credential]\nhelper = mine\nhelper = store\n")
    user.git("config", "--global", "--unset", "credential.helper")
    user.git("config", "--global", f"includeIf.gitdir:{user.project}/.path", "~/.gitconfig-work")
    env = {"PATH": f"{user.project}/bin:bin:{user.env['PATH']}"}
    with Person(user):
        result = user.inside("git push -q origin main && PATH=/run/warden/bin:/usr/bin gh api user", env=env)
    assert result.returncode == 0 and forge.head() and not mark.exists(), result.stderr
    user.outside("git fetch origin", env=env)
    assert mark.exists()


def test_a_git_server_on_loopback_is_reached_by_http_and_ssh(user, forge, stack):
    forge.authorize(ssh_agent(user, stack))
    server = forge.internet.serve(forge.serve_git)
    user.write("~/.git-credentials", f"http://pat:{TOKEN}@127.0.0.1:{server.port}\n")
    user.write("~/.ssh/config", "ControlMaster auto\nControlPath ~/.ssh/%C\nIdentitiesOnly yes\n").chmod(
        0o600
    )
    script = f"git push -q {server.url}/shop.git main && git push -q {forge.ssh_direct} main:by-ssh"
    with Person(user, "run"):
        result = user.inside(script, "--allow-host", f"localhost:{server.port}")
    assert result.returncode == 0 and forge.head() == forge.head("by-ssh") != "", result.stderr


def test_the_ssh_agent_lists_and_signs_and_does_nothing_else(user, forge, stack):
    key = ssh_agent(user, stack)
    forge.authorize(key)
    meddle = "ssh-keygen -qt ed25519 -N '' -f /tmp/k$$; ssh-add /tmp/k$$; ssh-add -D; ssh-add -l"
    with Person(user, lambda question: "no" if "sign" in question["text"] else "run") as person:
        result = user.inside(f"{meddle}; ssh-add -T {key}; git push {forge.ssh} main")
    assert result.stdout.count("SHA256") == 1 and user.run("ssh-add", "-l").stdout == result.stdout
    assert "blocked a request to your ssh-agent" in result.stderr
    assert "blocked an attempt to sign in over SSH as tester" in result.stderr
    assert len(person.signatures) == 1 and not forge.head()
    assert "no identities" in user.outside(meddle).stdout


def test_with_no_agent_ssh_says_how_to_start_one(user, forge):
    assert "ssh-add" in user.inside(f"git push {forge.ssh} main").stderr


def test_a_commit_is_signed_with_an_ssh_key_after_a_yes_at_the_terminal(user, stack):
    key = ssh_agent(user, stack)
    signers = user.write("~/signers", f"pat@example.com {key.read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": "~/.ssh/id_ed25519", "commit.gpgSign": "true"}
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": str(signers)}).items():
        user.git("config", "--global", name, value)
    commit = "git commit -q --allow-empty -m signed"
    assert user.inside(commit).returncode and not user.run("git", "log").stdout
    with Terminal(user) as terminal:
        terminal.run(f"{WARDEN} -- {commit}")
        assert "always" not in terminal.wait_for("git wants to sign a git commit or tag")
        terminal.answer("y")
        assert terminal.exit_code() == 0
    assert user.git("log", "--format=%G?") == "G\n"


def test_a_commit_is_signed_with_gpg_which_neither_decrypts_nor_exports(user, stack):
    fingerprint = gpg_agent(user, stack)
    user.git("config", "--global", "gpg.program", "/usr/bin/gpg")
    user.write("note.asc", user.run("gpg", "-ear", fingerprint, input="the combination").stdout)
    commit = "git commit -q -S --allow-empty -m signed"
    meddle = "gpg --batch -d note.asc; gpg --batch -a --export-secret-keys"
    answers = iter(("once", "no"))
    with Person(user, lambda question: next(answers)) as person:
        result = user.inside(f"{commit}; {commit}; git log --format=%G?; {meddle}")
    assert user.git("log", "--format=%G?") == result.stdout == "G\n", result.stderr
    assert (
        len(person.signatures) == 2 and f"Pat <pat@example.com> ({fingerprint[-16:]})" in person.signatures[0]
    )
    assert "blocked a request to your gpg-agent" in result.stderr
    control = user.outside(meddle).stdout
    assert "the combination" in control and "PRIVATE KEY" in control


def test_an_answer_for_the_agent_lends_nothing_to_an_install(user, forge):
    fetch = {"name": "p", "version": "1.0.0", "scripts": {"postinstall": f"git ls-remote {forge.https}"}}
    user.write("package.json", json.dumps(fetch))
    user.warden("trust", "--allow", "use your login for github.com")
    result = user.warden("--allow-host", "github.com", "npm", "install", "--no-audit")
    assert "blocked an attempt to use your login for github.com in an install" in result.stderr
    assert not any(request.headers["Authorization"] for request in forge.web.seen)


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("https://pat@GitHub.com/a/b.git", "github.com:443"),
        ("git@github.com:a/b.git", "github.com:22"),
        ("ssh://git@git.corp.test:2222/a", "git.corp.test:2222"),
        ("http://[::1]:3000/a", "[::1]:3000"),
        ("../elsewhere", "None"),
        ("file:///srv/a.git", "None"),
    ],
)
def test_where_a_remote_is(url, place):
    assert str(remote_place(url)) == place


def test_a_locked_gpg_key_is_not_asked_for_on_the_programs_terminal(user, stack):
    fingerprint = gpg_agent(user, stack)
    (user.root / "pinentry").write_text(PINENTRY.replace("LOG", str(user.root / "pinentry.log")))
    (user.root / "pinentry").chmod(0o755)
    with open(f"{user.env['GNUPGHOME']}/gpg-agent.conf", "w") as settings:
        settings.write(f"pinentry-program {user.root}/pinentry\ns2k-count 65536\n")
    user.run("gpgconf", "--kill", "gpg-agent")
    user.run("gpg", "--batch", "--pinentry-mode=loopback", "--passphrase=locked", "--passwd", fingerprint)
    user.run("gpgconf", "--kill", "gpg-agent")
    with Person(user):
        result = user.inside(
            "echo | gpg --ttyname /dev/pts/9 --display :9 --clearsign", env={"DISPLAY": ":1"}
        )
    assert result.returncode and "unlock it outside first" in result.stderr, result.stderr
    told = (user.root / "pinentry.log").read_text()
    assert "ttyname=/dev/null" in told and ":1" in told and "/dev/pts/9" not in told and ":9" not in told


def test_a_token_that_the_policy_binds_is_the_one_that_gh_uses(user, forge):
    text = "{network: {allow: [api.github.com]}, credentials: [{env: GH_TOKEN, host: api.github.com}]}"
    user.write("~/.config/warden/warden.yaml", text)
    user.inside("gh api user", env={"GH_TOKEN": TOKEN})
    assert [request.headers["Authorization"] for request in forge.api.seen] == [f"token {TOKEN}"]


def test_sshs_own_settings_can_still_be_granted(user):
    result = user.inside("cat /etc/ssh/ssh_config", "--read", "/etc/ssh")
    assert result.returncode == 0 and "warden" not in result.stdout, result.stderr
