import subprocess

import pytest

from tests.compatibility.release import Installation, unpack_release


@pytest.fixture(scope="session")
def unpacked_release(tmp_path_factory):
    try:
        return unpack_release(tmp_path_factory.mktemp("release"))
    except LookupError as error:
        pytest.skip(str(error))


@pytest.fixture
def installation(scratch, unpacked_release):
    return Installation(scratch / "venv", unpacked_release)


@pytest.fixture
def old_queue(make_queue, machine, installation):
    """A queue whose programs are the release's until `installation.upgrade()`."""
    return make_queue(machine, python=installation.python)


@pytest.fixture
def project(scratch):
    """A git repository whose `code.sh` prints "frozen" and writes `result.txt`."""
    directory = scratch / "projects/one"
    directory.mkdir(parents=True)
    (directory / "code.sh").write_text('"$@"\necho frozen\necho "of run $GPUQ_RUN_ID" > result.txt\n')
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run(["git", *identity, *words], cwd=directory, check=True, capture_output=True)
    return directory
