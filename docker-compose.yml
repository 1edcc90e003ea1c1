# Redis, the service, and one worker for each GPU. docs/setup.md has the variables.
#
#   printf 'GPUQ_TOKEN=%s\nGPUQ_REDIS_PASSWORD=%s\n' "$(openssl rand -hex 24)" "$(openssl rand -hex 24)" >.env
#   docker compose --profile gpu0 --profile gpu1 up -d    # a profile for each card
#   docker compose --profile cpu up -d                    # or two workers that need no GPU

x-environment: &environment
  GPUQ_REDIS_URL: redis://:${GPUQ_REDIS_PASSWORD:?set it in .env, with letters and digits only}@redis:6379/0
  GPUQ_HOST: ${GPUQ_HOST:-compose}
  GPUQ_HOME: /state/home
  GPUQ_LOCK_DIR: /locks

x-gpuq: &gpuq
  build:
    context: .
    args:
      BASE: ${GPUQ_BASE_IMAGE:-python:3.12-slim}
  user: ${GPUQ_USER:-1000:1000}
  # A shim outlives its parent, so something has to reap it.
  init: true
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *gpuq
  environment: *environment
  working_dir: /work
  # Data loaders need more than Docker's 64 MB.
  shm_size: 8gb
  # A worker leaves as soon as its runs have used their --grace. Docker would kill them after 10 s.
  stop_grace_period: 1h
  healthcheck:
    test: [CMD, /opt/gpuq/bin/python, -P, -m, gpuq_workers.health]
    interval: 30s
    timeout: 20s
    start_period: 30s

x-work: &work ${GPUQ_WORK:-work}:/work
# The cards' locks, so that these workers take turns with the queues outside Docker.
x-locks: &locks ${GPUQ_LOCK_DIR:-/tmp}:/locks

services:
  redis:
    image: redis:7.4
    command:
      - redis-server
      - --requirepass
      - ${GPUQ_REDIS_PASSWORD:?set it in .env, with letters and digits only}
      - --port
      - "6379"
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --hash-max-listpack-value
      - "1024"
    environment:
      REDISCLI_AUTH: ${GPUQ_REDIS_PASSWORD:?set it in .env, with letters and digits only}
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      start_period: 2m

  service:
    <<: *gpuq
    command: [gpuq, serve, --host, 0.0.0.0, --port, "7463"]
    environment:
      <<: *environment
      # Not the workers' name: it can't see their processes, and must not speak as if it could.
      GPUQ_HOST: service
      GPUQ_TOKEN: ${GPUQ_TOKEN:?set it in .env}
    ports: ["127.0.0.1:${GPUQ_PORT:-7463}:7463"]
    volumes: ["service:/state", *work]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:7463/healthz"]
      interval: 10s
      start_period: 30s

  # On some hosts `systemctl daemon-reload` takes the card from these: docs/setup.md says how to prevent it.
  # Each container sees its one card as GPU 0. Each has a state volume of its own, because the process ids
  # kept there mean nothing in another container. For a fifth card, copy a worker and its volume.
  gpu0:
    <<: *worker
    profiles: [gpu0]
    command: [gpuq, worker, --gpu, "0", --as-index, "0"]
    volumes: ["gpu0:/state", *work, *locks]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}}

  gpu1:
    <<: *worker
    profiles: [gpu1]
    command: [gpuq, worker, --gpu, "0", --as-index, "1"]
    volumes: ["gpu1:/state", *work, *locks]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}

  gpu2:
    <<: *worker
    profiles: [gpu2]
    command: [gpuq, worker, --gpu, "0", --as-index, "2"]
    volumes: ["gpu2:/state", *work, *locks]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["2"], capabilities: [gpu]}]}}}

  gpu3:
    <<: *worker
    profiles: [gpu3]
    command: [gpuq, worker, --gpu, "0", --as-index, "3"]
    volumes: ["gpu3:/state", *work, *locks]
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["3"], capabilities: [gpu]}]}}}

  cpu0:
    <<: *worker
    profiles: [cpu]
    command: [gpuq, worker, --gpu, "0"]
    volumes: ["cpu0:/state", *work]

  cpu1:
    <<: *worker
    profiles: [cpu]
    command: [gpuq, worker, --gpu, "1"]
    volumes: ["cpu1:/state", *work]

volumes:
  redis:
  service:
  work:
  gpu0:
  gpu1:
  gpu2:
  gpu3:
  cpu0:
  cpu1:
