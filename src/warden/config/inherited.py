"""What a project takes from the policy of a project around it, and a worktree from its project's."""

from msgspec.structs import replace

from warden.policy import globs
from warden.policy.policies import Policies, Source


def _is_relative(pattern: str) -> bool:
    return not f"{pattern}/".startswith(("/", "~/"))


def in_worktrees(policies: Policies, worktrees: list[str]) -> Policies:
    """With each restricting path of the project repeated in these other checkouts of it."""

    def spread(patterns: tuple[str, ...]) -> tuple[str, ...]:
        own = [pattern for pattern in patterns if _is_relative(pattern) and ".." not in pattern.split("/")]
        return (*patterns, *(f"{globs.escape(folder)}/{pattern}" for folder in worktrees for pattern in own))

    sources = []
    for source in policies.sources:
        document = source.document
        filesystem = replace(document.filesystem, deny=spread(document.filesystem.deny))
        rules = tuple(
            r if r.decision == "allow" else replace(r, paths=spread(r.paths)) for r in document.rules
        )
        sources.append(replace(source, document=replace(document, filesystem=filesystem, rules=rules)))
    return replace(policies, sources=tuple(sources))


def rebased(source: Source, outer: str, project: str, home: str) -> Source:
    """`source`, whose paths start at `outer`, as it holds in `project`."""

    def absolute(pattern: str, base: str = globs.escape(outer)) -> str:
        return f"{base}/{pattern}" if _is_relative(pattern) else pattern

    document = source.document
    # No program made a repository in a denied folder: the user has chosen to work there.
    denied = (p for p in document.filesystem.deny if not globs.matcher((p,), outer, home)(project))
    redaction = document.agent.redaction
    files = tuple(replace(file, path=absolute(file.path)) for file in redaction.files)
    document = replace(
        document,
        filesystem=replace(document.filesystem, deny=tuple(map(absolute, denied))),
        agent=replace(document.agent, redaction=replace(redaction, files=files)),
        rules=tuple(replace(rule, paths=tuple(map(absolute, rule.paths))) for rule in document.rules),
    )
    return replace(source, document=document)
