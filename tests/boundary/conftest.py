import pytest


@pytest.fixture
def key(user):
    """A private key in the file `deploy`. Gives a line of its secret part."""
    user.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "deploy")
    return user.read("deploy").splitlines()[3]
