import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from torchmend.cli import main

os.environ["TORCHMEND_STRICT"] = "1"
os.environ["LC_ALL"] = "C.UTF-8"
os.environ.pop("LANGUAGE", None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip what needs torch, and leave out slow tests")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.modules["torch"] = None  # tests that need torch now skip, even where it is installed
        chosen = config.option.markexpr
        config.option.markexpr = f"({chosen}) and not slow" if chosen else "not slow"


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, output and error output."""

    def run(*args):
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        return (stopped.value.code, *capsys.readouterr())

    return run
