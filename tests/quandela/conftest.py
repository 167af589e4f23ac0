import pytest
import tenacity

from photonqrc.acquisition import retry
from tests.quandela.cloud import TOKEN, Cloud


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PCVL_CLOUD_TOKEN", TOKEN)
    for key in ("HOST", "PORT", "TLS"):
        monkeypatch.delenv(f"QUANDELA_{key}", raising=False)
    monkeypatch.setattr(retry, "wait_exponential", lambda **_: tenacity.wait_none())


@pytest.fixture
def cloud():
    with Cloud() as cloud:
        yield cloud
