#!/bin/sh
# Makes .venv-conda with conda and uv from conda-forge, for `make test-frameworks` to stop runs under.
set -eu
cd "$(dirname "$0")/.."
for tool in micromamba mamba conda; do
    command -v $tool >/dev/null || continue
    exec $tool create -q -y -p "$PWD/.venv-conda" --override-channels -c conda-forge conda uv >/dev/null
done
echo "This needs micromamba, mamba or conda on PATH, to install conda and uv from conda-forge" >&2
exit 1
