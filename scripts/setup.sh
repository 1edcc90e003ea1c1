#!/bin/sh
# Makes .venv with gpuq in it, and gets a Redis server if there is none.
# With "dev" it also gets all that the tests need, with "guest" what `make test-systemd` and
# `make test-compose` need besides, and with "cluster" what `make test-cluster` does.
set -eu
cd "$(dirname "$0")/.."
venv=$PWD/.venv
extras=${1:+[dev]}

has() { command -v "$1" >/dev/null 2>&1; }

# Only as root or with a sudo that asks for no password.
apt_install() {
    has apt-get || return 1
    sudo=
    [ "$(id -u)" = 0 ] || { sudo -n true 2>/dev/null && sudo="sudo -n"; } || return 1
    echo "Installing $* with apt-get"
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

has_redis() { "$venv/bin/python" -c 'from gpuq.redis_server.server import find_binary; find_binary()' 2>/dev/null; }

conda_redis() {
    for tool in micromamba mamba conda; do
        has $tool || continue
        echo "Installing redis-server from conda-forge"
        $tool create -q -y -p "$venv/conda" --override-channels -c conda-forge redis-server >/dev/null || continue
        ln -sf "$venv"/conda/bin/redis-* "$venv/bin/"
        return
    done
    return 1
}

if [ ! -x "$venv/bin/pip" ]; then
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        { echo "gpuq needs Python 3.11 or later: name one with PYTHON=" >&2; exit 1; }
    "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || true
    "$python" -m venv "$venv"
fi
stamp=$venv/installed${1:+-dev}
if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing gpuq into .venv"
    "$venv/bin/pip" install -q -e ".$extras"
    cp pyproject.toml "$stamp"
fi

# redis-tools has the server's binary too, and unlike redis-server it starts no system service.
apt_redis() {
    apt_install redis-tools || return 1
    ln -sf /usr/bin/redis-check-rdb "$venv/bin/redis-server"
    # Ubuntu 22.04's is too old.
    has_redis || { rm "$venv/bin/redis-server"; return 1; }
}
has_redis || apt_redis || conda_redis || "$venv/bin/pip" install -q -e ".[server]"

[ -n "${1:-}" ] || exit 0
missing=
for need in cc:build-essential curl:curl git:git ip:iproute2 chromium:chromium openssl:openssl; do
    has "${need%:*}" || missing="$missing ${need#*:}"
done
if [ "$1" = guest ]; then
    PATH=$PATH:/usr/sbin
    for need in qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap mke2fs:e2fsprogs; do
        has "${need%:*}" || missing="$missing ${need#*:}"
    done
fi

# Unpacked and not installed, so that no service starts and no sbatch appears on PATH.
unpack_slurm() {
    has apt-get && [ "$(id -u)" = 0 ] || return 1
    echo "Unpacking Slurm into .venv/slurm"
    draft=$venv/slurm.draft
    rm -rf "$draft" && mkdir -p "$draft/packages/partial" && apt-get update -qq || return 1
    apt-get install -y -qq --download-only --reinstall --no-install-recommends -o APT::Sandbox::User=root \
        -o "Dir::Cache::archives=$draft/packages" munge slurm-client slurmctld slurmd >/dev/null || return 1
    for package in "$draft"/packages/*.deb; do dpkg-deb -x "$package" "$draft" || return 1; done
    # Installing would make these links, and /lib is a link to /usr/lib.
    for daemon in slurmctld slurmd slurmstepd; do
        [ -e "$draft/usr/sbin/$daemon" ] || ln -s "$daemon-wlm" "$draft/usr/sbin/$daemon"
    done
    [ ! -d "$draft/lib" ] || cp -a "$draft/lib" "$draft/usr/"
    rm -r "$draft/packages" && mv "$draft" "$venv/slurm"
}
if [ "$1" = cluster ] && [ ! -d "$venv/slurm" ]; then
    unpack_slurm || [ "$(id -u)" != 0 ] || { echo "Could not get Slurm's packages with apt-get" >&2; exit 1; }
fi
has docker-compose || docker compose version >/dev/null 2>&1 || missing="$missing docker-compose"
# shellcheck disable=SC2086
[ -z "$missing" ] || apt_install $missing || echo "Could not install$missing: tests that need them will skip or fail" >&2
