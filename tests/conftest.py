import pytest
import torch

pytest.register_assert_rewrite("commands")
from commands import call, table  # noqa: E402, F401


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GENCOMP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("GENCOMP_DATA", raising=False)
        yield


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture(scope="session")
def device():
    """Where the suite computes: on the GPU, if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
