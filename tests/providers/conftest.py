import pytest

from monitoringbench.providers import waiting
from tests.providers.monitors import spot_evil
from tests.providers.server import serving


@pytest.fixture
def server(monkeypatch):
    """Its model spots `evil` until a test sets `server.answer`. Waits are short."""
    monkeypatch.setattr(waiting, "FIRST_WAIT", 0.005)
    monkeypatch.setattr(waiting, "LONGEST_WAIT", 0.05)
    monkeypatch.setattr(waiting, "TURN", 60)  # A loaded machine must not end a turn early.
    with serving(spot_evil) as running:
        yield running
