#!/bin/sh
# Runs a short suite in .venv-lowest, where each of gpuq's dependencies has the lowest version that pyproject.toml allows.
set -eu
cd "$(dirname "$0")/.."
venv=$PWD/.venv-lowest

if ! cmp -s pyproject.toml "$venv/installed"; then
    echo "Installing gpuq into .venv-lowest"
    rm -rf "$venv"
    .venv/bin/python -m venv "$venv"
    .venv/bin/python - >"$venv/lowest.txt" <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        print(requirement.replace(">=", "=="))
END
    "$venv/bin/pip" install -q -r "$venv/lowest.txt" -e . hypothesis pytest pytest-timeout
    cp pyproject.toml "$venv/installed"
fi

server=$(.venv/bin/python -c 'from gpuq.redis_server.server import find_binary; print(find_binary())')
ln -sf "$server" "$venv/bin/redis-server"
# Between them these use every dependency. An old version may well warn of what a newer one has put right.
exec "$venv/bin/pytest" -W ignore::DeprecationWarning "$@" \
    tests/lowest_versions.py \
    tests/acceptance/test_fourteen_runs.py \
    tests/acceptance/test_doctor.py::test_mps_is_told_from_time_slicing_and_from_a_daemon_elsewhere \
    tests/acceptance/test_doctor.py::test_mig_and_a_mask_that_breaks_off_are_explained \
    tests/faults/test_state_directory.py::test_a_running_queue_puts_back_all_of_its_files \
    tests/integration/test_cli.py \
    tests/integration/test_http.py \
    tests/integration/test_top.py \
    tests/integration/test_watching.py \
    tests/integration/test_workers.py::test_rq_info_shows_the_worker_and_its_attempt
