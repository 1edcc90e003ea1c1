# Runs start in this image, so BASE should hold what they need. It must be Debian or Ubuntu with Python 3.11 or later.
ARG BASE=python:3.12-slim
FROM ${BASE}

USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl git \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY gpuq /src/gpuq
COPY workers /src/workers
COPY api /src/api
# An environment of its own, off PATH, so that `python` in a run is still the base image's.
RUN python3 -m venv /opt/gpuq \
    && /opt/gpuq/bin/pip install --no-cache-dir /src \
    && ln -s /opt/gpuq/bin/gpuq /usr/local/bin/gpuq

# New volumes take these modes, which lets the container run as any user.
RUN install -d -m 1777 /state /work
# That user may have no account here, and libraries look for its name and its home.
ENV GPUQ_HOME=/state/home HOME=/state USER=gpuq
USER 1000:1000
WORKDIR /work

# Start it with an init process (`docker run --init`) and a volume on /state.
ENTRYPOINT []
CMD ["gpuq", "--help"]
