"""Policies and a context for tests of the pure engine."""

from msgspec.structs import replace

from warden.policy import decide, yamlfile
from warden.policy.action import Action, Context
from warden.policy.policies import Source, merge
from warden.policy.schema import Document

HOME = "/home/pat"
PROJECT = f"{HOME}/code/shop"
CONTEXT = Context(
    PROJECT,
    HOME,
    program="claude",
    readable=(f"{HOME}/.nvm/versions",),
    listed=(f"{HOME}/.ssh", f"{HOME}/.config/git/config", f"{HOME}/.gitconfig"),
    state=(f"{HOME}/.claude", f"{HOME}/.claude.json*"),
    settings=(f"{HOME}/.claude/settings.json", f"{HOME}/.claude/CLAUDE.md"),
    git_folders=(f"{PROJECT}/.git",),
    own_code=(f"{HOME}/.local/share/uv/tools/warden", f"{PROJECT}/given.yaml"),
    own_data=(f"{HOME}/.config/warden",),
    hosts=("api.anthropic.com",),
    telemetry=("*.sentry.io",),
    registries=("registry.npmjs.org",),
    steering=(f"{PROJECT}/tools/hooks",),
)


def policies(**texts):
    """Documents by origin: organization, team, session, other (also a session's) and project."""
    sources = []
    for origin, text in texts.items():
        scope = origin if origin in ("organization", "team") else "session"
        document = yamlfile.parse(text.encode(), Document, origin)
        sources.append(Source(document, scope, origin, origin == "project"))
    return merge(PROJECT, sources)


def rules(*items):
    return "rules:\n" + "".join(f"- {{name: r{number}, {item}}}\n" for number, item in enumerate(items))


def absolute(path):
    return HOME + path[1:] if path.startswith("~") else path if path.startswith("/") else f"{PROJECT}/{path}"


def judge(door, effect, path="", under=None, context=None, **fields):
    action = Action(door, effect, (absolute(path),) if path else (), **fields)
    return decide(action, replace(CONTEXT, **(context or {})), under or policies())
