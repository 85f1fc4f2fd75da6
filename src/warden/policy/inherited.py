"""What a project takes from the policy of a project around it."""

from msgspec.structs import replace

from warden.policy import globs
from warden.policy.policies import Source


def rebased(source: Source, outer: str, project: str, home: str) -> Source:
    """`source`, whose paths start at `outer`, as it holds in `project`."""

    def absolute(pattern: str, base: str = globs.escape(outer)) -> str:
        return pattern if f"{pattern}/".startswith(("/", "~/")) else f"{base}/{pattern}"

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
