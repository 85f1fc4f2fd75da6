import pytest

from tests.view.git.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
