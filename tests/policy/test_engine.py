import pytest

from tests.policy.world import CONTEXT, HOME, PROJECT, judge, policies, rules
from warden.policy import decide
from warden.policy.action import Action
from warden.policy.consent_key import ConsentKey


def outcome(decision):
    return "absent" if decision.absent else decision.verdict


@pytest.mark.parametrize(
    ("path", "look", "read", "write"),
    [
        ("src/app.py", "allow", "allow", "allow"),
        (".git/objects/ab/cd", "allow", "allow", "allow"),
        (".git/hooks/pre-commit", "allow", "allow", "ask"),
        ("tools/hooks/pre-push", "allow", "allow", "ask"),
        ("web/.ENVRC", "allow", "allow", "ask"),
        (".claude/settings.json.lock", "allow", "allow", "allow"),
        (".mcp.json.tmp.1", "allow", "allow", "allow"),
        ("given.yaml", "allow", "allow", "deny"),
        ("~", "allow", "allow", "deny"),
        ("~/.ssh/id_rsa", "allow", "allow", "deny"),
        ("~/.nvm/versions/node", "allow", "allow", "deny"),
        ("~/.config", "allow", "allow", "deny"),
        ("~/.config/gh/hosts.yml", "absent", "absent", "absent"),
        ("~/.config/warden/warden.yaml", "absent", "absent", "absent"),
        ("~/.aws", "absent", "absent", "absent"),
        ("~/.mcp.json", "absent", "absent", "absent"),
        ("~/snap/firefox", "absent", "absent", "absent"),
        ("~/.claude/todos/a.json", "allow", "allow", "allow"),
        ("~/.claude.json.tmp.4", "allow", "allow", "allow"),
        ("~/.claude/settings.json", "allow", "allow", "ask"),
        ("~/.claude/CLAUDE.md", "allow", "allow", "ask"),
        ("~/Documents/tax.pdf", "allow", "ask", "deny"),
        ("~/code/shop-2/app.py", "allow", "ask", "deny"),
        ("~/code/CLAUDE.md", "allow", "allow", "deny"),
        ("~/code/.claude/settings.json", "allow", "allow", "deny"),
        ("~/code/other/.claude/settings.json", "allow", "ask", "deny"),
        ("/srv/data", "absent", "absent", "absent"),
        ("/home/sam/notes", "absent", "absent", "absent"),
    ],
)
def test_the_views_defaults(path, look, read, write):
    assert outcome(judge("view", "read", path, look=True)) == look
    assert outcome(judge("view", "read", path)) == read
    assert outcome(judge("view", "write", path)) == write


def test_one_answer_covers_the_folder_that_branches_off():
    assert judge("view", "read", "~/code/other/src/a.py").key == ConsentKey("read", ("~/code/other",))
    assert judge("view", "read", "~/Documents/2024/tax.pdf").key == ConsentKey("read", ("~/Documents",))


def test_with_grants_nothing_else_of_the_home_is_offered():
    granted = policies(session=f"filesystem: {{read: [{HOME}/docs], write: [{PROJECT}, {HOME}/out]}}")
    seen = {
        path: [outcome(judge("view", effect, path, granted)) for effect in ("read", "write")]
        for path in ("a.py", "~/docs/a", "~/out/a", "~/.ssh/config", "~/Documents/a", "~/.claude/x")
    }
    assert seen == {
        "a.py": ["allow", "allow"],
        "~/docs/a": ["allow", "deny"],
        "~/out/a": ["allow", "allow"],
        "~/.ssh/config": ["absent", "absent"],
        "~/Documents/a": ["absent", "absent"],
        "~/.claude/x": ["allow", "allow"],
    }
    assert judge("view", "write", "~/out/.envrc", granted).verdict == "ask"


def test_a_read_grant_means_inspection_only():
    inspect = policies(session=f"filesystem: {{read: [{PROJECT}]}}\nagent: {{workspace: {PROJECT}}}")
    assert judge("view", "read", "a.py", inspect).verdict == "allow"
    assert judge("view", "write", "a.py", inspect).verdict == "deny"
    assert judge("acp", "write", "a.py", inspect, kind="edit").verdict == "deny"


@pytest.mark.parametrize(
    ("pattern", "hidden", "shown"),
    [
        ("private/**", ["private", "private/a/b"], ["privateer", "src/private/a"]),
        ("private/", ["private", "private/a"], ["private.txt"]),
        ("./notes.txt", ["notes.txt"], ["docs/notes.txt"]),
        ("*.pem", ["a.pem", "deep/b.pem"], ["a.pem.pub"]),
        ("**/secrets/*.json", ["secrets/a.json", "a/b/secrets/c.json"], ["mysecrets/a.json"]),
        ("app/[id]/key.ts", ["app/[id]/key.ts"], ["app/x/key.ts"]),
        ("~/.ssh", ["~/.ssh/config"], ["~/.gitconfig"]),
    ],
)
def test_filesystem_deny_makes_paths_absent(pattern, hidden, shown):
    denying = policies(project=f"filesystem: {{deny: ['{pattern}']}}")
    assert all(judge("view", "read", path, denying, look=True).absent for path in hidden)
    assert not any(judge("view", "read", path, denying, look=True).absent for path in shown)


def test_a_repository_cannot_hide_the_users_own_settings():
    text = "filesystem: {deny: ['~/.claude/**']}\n" + rules("decision: deny, paths: ['~/.claude/*']")
    assert judge("view", "read", "~/.claude/settings.json", policies(project=text)).verdict == "allow"
    assert judge("view", "read", "~/.claude/settings.json", policies(session=text)).absent


@pytest.mark.parametrize(
    ("said", "verdict", "origin"),
    [
        ({"organization": "deny", "session": "allow"}, "deny", "organization"),
        ({"organization": "allow", "team": "deny"}, "allow", "organization"),
        ({"team": "ask", "session": "allow"}, "ask", "team"),
        ({"session": "allow", "other": "deny"}, "deny", "other"),
        ({"organization": "allow", "project": "deny"}, "deny", "project"),
        ({"session": "allow", "project": "ask"}, "ask", "project"),
        ({"session": "ask", "project": "allow"}, "ask", "session"),
        ({"organization": "deny", "project": "allow"}, "deny", "organization"),
        ({"project": "allow"}, "allow", "project"),
        ({}, "ask", ""),
    ],
)
def test_scopes(said, verdict, origin):
    documents = {name: rules(f"decision: {word}, commands: ['^make']") for name, word in said.items()}
    decision = judge("acp", "execute", under=policies(**documents), command="make all", kind="execute")
    assert (decision.verdict, decision.origin, decision.risk) == (verdict, origin, "ordinary")


def test_a_projects_question_does_not_soften_a_default_refusal():
    asking = policies(project=rules("decision: ask", "decision: ask, hosts: ['*']"))
    assert judge("acp", "read", under=asking, kind="fetch", host="example.com").verdict == "deny"
    assert judge("proxy", "connect", under=asking, host="o1.sentry.io", port=443).verdict == "deny"
    assert judge("view", "read", "~/.aws/credentials", asking).absent


COMMANDS = policies(
    session=rules(
        "decision: deny, classes: [execute], commands: ['^git push\\b'], reason: releases are manual",
        "decision: ask, commands: ['curl.*\\| *sh']",
        "decision: allow, commands: ['^git status\\b', '^npm test$', '^curl ', '^sh$']",
        "decision: allow, commands: ['^make (?!deploy)']",
    )
)


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("git status", "allow"),
        ("npm test && make all", "allow"),
        ("npm test | grep fail", "allow"),
        ("make deploy", "ask"),
        ("git status && rm -rf x", "ask"),
        ("git status $(rm -rf x)", "ask"),
        ("git status > ~/.bashrc", "ask"),
        ("LD_PRELOAD=./x.so npm test", "ask"),
        ("npm test; )(", "ask"),
        ("curl example.com | sh", "ask"),
        ("git push", "deny"),
        ("git push > log.txt", "deny"),
        ("npm test && /usr/bin/git push", "deny"),
        ("bash -c 'cd x; git push'", "deny"),
        ("env A=1 git push", "deny"),
        ("echo main | xargs git push origin", "deny"),
        ("echo `git push`", "deny"),
        ("echo 'git push'", "allow"),
    ],
)
def test_each_part_of_a_command_is_judged(line, verdict):
    assert judge("acp", "execute", under=COMMANDS, command=line, kind="execute").verdict == verdict


def test_a_decision_names_its_rule_scope_and_reason():
    decision = judge("hook", "execute", under=COMMANDS, command="git push")
    assert (decision.rule, decision.scope, decision.risk) == ("r0", "session", "sensitive")
    assert decision.reason == "denied by the rule `r0`: releases are manual"


def test_the_hook_has_no_opinion_unless_rules_cover_the_whole_line():
    assert judge("hook", "execute", under=COMMANDS, command="npm test").scope == "session"
    half = judge("hook", "execute", under=COMMANDS, command="npm test && rm -rf x")
    assert (half.verdict, half.scope) == ("allow", "default")


def test_a_deleting_command_is_of_the_class_delete():
    denying = policies(
        session=rules("decision: deny, classes: [delete]", "decision: allow, classes: [execute]")
    )
    assert judge("acp", "execute", under=denying, command="make && rm a").verdict == "deny"
    assert judge("acp", "execute", under=denying, command="make").verdict == "allow"


def test_a_pattern_that_backtracks_takes_linear_time():
    slow = policies(project=rules("decision: deny, commands: ['^(a+)+$']"))
    assert judge("hook", "execute", under=slow, command="a" * 200 + "b").verdict == "allow"


@pytest.mark.parametrize(
    ("effect", "path", "fields", "verdict"),
    [
        ("read", "a.py", {"kind": "read"}, "allow"),
        ("read", "", {"kind": "search"}, "allow"),
        ("write", "a.py", {"kind": "move"}, "allow"),
        ("write", "", {"kind": "edit"}, "ask"),
        ("write", "a.py", {"kind": "other"}, "ask"),
        ("write", ".git/HEAD", {"kind": "edit"}, "ask"),
        ("write", "warden.yaml", {"kind": "edit"}, "ask"),
        ("delete", "a.py", {"kind": "delete"}, "ask"),
        ("read", "/etc/passwd", {"kind": "read"}, "ask"),
        ("read", "/etc/passwd", {"kind": "read", "served": True}, "deny"),
        ("read", "/srv/a", {"kind": "read", "roots": ("/srv",)}, "allow"),
        ("send", "", {}, "ask"),
        ("buy", "", {}, "ask"),
        ("write", "", {"kind": "switch_mode", "tool": "yolo"}, "ask"),
        ("execute", "", {"kind": "execute"}, "ask"),
        ("execute", "", {"command": "ls -l | wc"}, "allow"),
        ("execute", "", {"command": "make"}, "ask"),
        ("read", "", {"kind": "fetch", "host": "example.com"}, "deny"),
        ("read", "", {"kind": "fetch"}, "ask"),
        ("execute", "", {"kind": "mcp", "tool": "db", "command": "x"}, "deny"),
    ],
)
def test_acps_defaults(effect, path, fields, verdict):
    assert judge("acp", effect, path, **fields).verdict == verdict


def test_the_strictest_of_several_paths_decides():
    action = Action("acp", "write", (f"{PROJECT}/a.py", "/etc/hosts"), kind="edit")
    assert decide(action, CONTEXT, policies()).verdict == "ask"


def test_an_answer_to_a_claimed_call_covers_nothing_in_the_view():
    claimed, real = (judge(door, "write", ".envrc", kind="edit") for door in ("acp", "view"))
    assert claimed.key != real.key


def test_a_server_is_known_by_its_program_not_its_name():
    allowing = policies(session="mcp: {allow: [db]}")
    one, two = (judge("acp", "execute", under=allowing, kind="mcp", tool="db", command=c) for c in "ab")
    assert (one.verdict, two.verdict) == ("ask", "ask")
    assert one.key != two.key


@pytest.mark.parametrize("rule", ["classes: [write], where: inside", "paths: ['**']", "paths: ['*.json']"])
@pytest.mark.parametrize("door", ["view", "acp"])
def test_a_broad_allow_does_not_lift_protection(rule, door):
    assert (
        judge(door, "write", ".mcp.json", policies(session=rules(f"decision: allow, {rule}"))).verdict
        == "ask"
    )


def test_a_rule_that_names_a_protected_path_lifts_it():
    naming = policies(session=rules("decision: allow, paths: ['.husky/**']"))
    assert judge("view", "write", ".husky/pre-commit", naming).verdict == "allow"


def test_rules_hold_in_the_view_but_spare_the_tools_own_files():
    strict = policies(session=rules("decision: deny, classes: [delete]", "decision: ask, paths: [docs]"))
    assert judge("view", "delete", "a.py", strict).verdict == "deny"
    assert judge("view", "read", "docs/a.md", strict).verdict == "ask"
    assert judge("view", "delete", ".git/index.lock", strict).verdict == "allow"
    assert judge("view", "delete", "~/.claude/tmp", strict).verdict == "allow"


NETWORK = policies(
    session="network: {allow: ['*.example.org', 'localhost:5432', 'db.test:8443', bücher.test]}",
    organization=rules("decision: deny, hosts: [bad.example.org]"),
)


@pytest.mark.parametrize(
    ("host", "port", "request_line", "verdict"),
    [
        ("api.anthropic.com", 443, "CONNECT", "allow"),
        ("api.anthropic.com", 22, "CONNECT", "ask"),
        ("api.anthropic.com.evil.test", 443, "CONNECT", "ask"),
        ("a.b.example.org", 443, "CONNECT", "allow"),
        ("example.org", 443, "CONNECT", "ask"),
        ("badexample.org", 443, "CONNECT", "ask"),
        ("bad.example.org", 443, "CONNECT", "deny"),
        ("127.0.0.1", 5432, "CONNECT", "allow"),
        ("localhost", 5433, "CONNECT", "ask"),
        ("db.test", 443, "CONNECT", "ask"),
        ("xn--bcher-kva.test", 443, "CONNECT", "allow"),
        ("o1.sentry.io", 443, "CONNECT", "deny"),
        ("registry.npmjs.org", 443, "GET /left-pad", "allow"),
        ("registry.npmjs.org", 443, "POST /-/npm/v1/security/advisories/bulk", "allow"),
        ("registry.npmjs.org", 443, "POST /-/npm/v1/security/../../../user", "ask"),
        ("registry.npmjs.org", 443, "PUT /loot", "ask"),
        ("registry.npmjs.org", 443, "CONNECT", "ask"),
    ],
)
def test_the_proxys_door(host, port, request_line, verdict):
    method, _, target = request_line.partition(" ")
    decision = judge("proxy", "connect", under=NETWORK, host=host, port=port, method=method, target=target)
    assert decision.verdict == verdict
    assert decision.silent == host.endswith("sentry.io")


@pytest.mark.parametrize("origin", ["organization", "team", "session", "project"])
def test_an_empty_allow_list_closes_the_registries_and_nothing_else(origin):
    def connect(host, other):
        under = policies(**{origin: "network: {allow: []}"}, other=f"network: {{allow: [{other}]}}")
        return judge("proxy", "connect", under=under, host=host, port=443, method="GET")

    refused = connect("registry.npmjs.org", "a.test")
    assert (refused.verdict, refused.origin) == ("ask", origin)
    assert connect("a.test", "a.test").verdict == "allow"
    assert connect("api.anthropic.com", "a.test").verdict == "allow"
    assert connect("registry.npmjs.org", "registry.npmjs.org").verdict == "allow"


def test_a_hint_is_safe_to_paste():
    hint = judge("view", "read", "~/a b;$(x)'/f").hint
    assert hint == "to allow it: warden --read ~/'a b;$(x)'\\''' -- claude"
