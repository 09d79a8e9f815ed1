"""Fixtures shared by all tests. Audio synthesis and other utilities are in helpers/."""

import signal
import warnings

import pytest

from omnipulse.errors import OmniPulseWarning

# A shell's background job ignores SIGINT, and subprocesses would inherit that disposition.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):  # nohup does the same with SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def _isolate_data_directory(monkeypatch, tmp_path_factory):
    """Redirect the default catalogue away from the user's data directory."""
    data_directory = str(tmp_path_factory.getbasetemp() / "user-data")
    for variable in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, data_directory)
    monkeypatch.delenv("OMNIPULSE_DB", raising=False)


@pytest.fixture
def no_warnings():
    """Fail if OmniPulse issues a warning."""
    with warnings.catch_warnings(action="error", category=OmniPulseWarning):
        yield
