import compileall
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.compatibility.release import PACKAGES, current_package
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue, end_all, processes_in

SLOW_DIRECTORIES = ("faults", "chaos", "compatibility", "deployment", "shared")

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile gpuq anew."""
    if not hasattr(config, "workerinput"):
        for name in PACKAGES:
            compileall.compile_dir(current_package(name), quiet=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)


def is_slow(item):
    """Whether the test is left to `make test-slow`. Those that start Chromium, or Slurm's commands, cost the most."""
    directory = item.path.relative_to(Path(__file__).parent).parts[0]
    uses_the_slurm_dialect = directory == "slurm" and "make_queue" in item.fixturenames
    return directory in SLOW_DIRECTORIES or uses_the_slurm_dialect or "browser" in item.fixturenames


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def scratch():
    """Shorter than tmp_path, so that sockets fit in it."""
    directory = Path(tempfile.mkdtemp(prefix="gpuq-test-"))
    yield directory
    end_all(lambda: processes_in(directory))
    shutil.rmtree(directory)


@pytest.fixture
def machine(scratch, stand_in):
    """A machine with a driver and, until `add` or `queue.up`, no cards."""
    return Machine(scratch / "machine", stand_in)


@pytest.fixture
def make_queue(scratch):
    queues = []

    def make(machine=None, **variables):
        queues.append(Queue(scratch / f"q{len(queues)}", machine, **variables))
        return queues[-1]

    yield make
    for queue in queues:
        queue.close()
    if logs := [text for queue in queues for text in queue.tracebacks()]:
        pytest.fail("\n".join(logs)[-20_000:])


@pytest.fixture
def queue(make_queue, machine):
    return make_queue(machine)


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    from tests.support.dashboard import watched_page

    with watched_page(browser) as opened:
        yield opened
