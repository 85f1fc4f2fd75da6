import pytest

from tests.acp.transcript import Talk


@pytest.fixture
def start(user):
    """Starts `warden acp`. Afterwards, all that passed is held to the protocol's schema."""
    talks = []

    def start(*flags, valid=True, **options):
        talks.append((Talk(user, *flags, **options), valid))
        return talks[-1][0]

    yield start
    for talk, _ in talks:
        talk.close()
    for talk, valid in talks:
        log = talk.stderr.read_text()
        assert "Traceback" not in log and "a bug in Warden" not in log, log
        if valid:
            talk.validate()


@pytest.fixture
def turn(user, start):
    """Starts it, opens a thread in the project and sends a prompt, which the agent has yet to answer."""

    def turn(policy=None, capabilities=None, flags=(), **options):
        if policy:
            flags = [*flags, "--policy", user.write("~/policy.yaml", policy)]
        talk = start("--workspace", user.project, *flags, **options)
        talk.initialize(capabilities)
        talk.new_thread()
        talk.prompt()
        return talk

    return turn
