import pytest
import torch

from gencomp.common import seeds

pytest.register_assert_rewrite("commands")
from commands import call, table  # noqa: E402, F401


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="other draws, as another CPU would make")


def pytest_configure(config):
    if salt := config.getoption("seed"):
        seed_of = seeds.seed_of
        seeds.seed_of = lambda *key: seed_of(salt, *key)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GENCOMP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("GENCOMP_DATA", raising=False)
        yield


@pytest.fixture
def generator(pytestconfig):
    return torch.Generator().manual_seed(pytestconfig.getoption("seed"))


@pytest.fixture(scope="session")
def device():
    """Where the suite computes: on the GPU, if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def never_listed(monkeypatch):
    """A machine anneals its answers, however small it is."""
    monkeypatch.setattr("gencomp.partition.queries.LISTED_A_ROW", 0)
    monkeypatch.setattr("gencomp.partition.queries.LISTED_IN_ALL", 0)
