# A fleet on one machine. docs/how-to/run-with-docker.md says how to start it.
name: radixq

x-common: &common
  RADIXQ_BROKER: amqp://radixq:${RABBITMQ_PASSWORD:?set it in .env}@rabbitmq:5672
  # The database is on this machine, on a network that only these containers share.
  RADIXQ_DATABASE: postgresql://radixq:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/radixq?sslmode=disable
  RADIXQ_LOG_FORMAT: ${RADIXQ_LOG_FORMAT:-json}

x-slim: &slim
  build: {context: .., dockerfile: docker/gateway.Dockerfile}
  environment: *common

x-after-migration: &after-migration
  restart: unless-stopped
  depends_on:
    rabbitmq: {condition: service_healthy}
    migrate: {condition: service_completed_successfully}

services:
  rabbitmq:
    image: rabbitmq:4.2
    hostname: rabbitmq  # it files its data under this name
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: radixq
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?set it in .env}
    volumes: [rabbitmq:/var/lib/rabbitmq]
    healthcheck:
      # Not rabbitmq-diagnostics, which as root may create a cookie that the server cannot read.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 60s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: radixq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, radixq]
      interval: 5s
      start_period: 60s

  migrate:
    <<: *slim
    command: [db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: [*slim, *after-migration]
    command: [gateway]
    ports: ["${RADIXQ_PUBLISH:-127.0.0.1:8000}:8000"]
    stop_grace_period: 35s  # --drain-timeout, and time to answer the requests that it cuts
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz")
      interval: 10s
      start_period: 30s

  tasks:
    <<: [*slim, *after-migration]
    command: [tasks, --metrics-port, "9400"]
    healthcheck:
      test: &ready-on-9400
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9400/readyz")
      interval: 10s
      start_period: 30s

  worker:
    <<: *after-migration
    build: {context: .., dockerfile: docker/worker.Dockerfile}
    command: [worker]
    environment:
      <<: *common
      RADIXQ_MODEL: ${RADIXQ_MODEL:-HuggingFaceTB/SmolVLM-256M-Instruct}
      HF_TOKEN: ${HF_TOKEN:-}
      RADIXQ_METRICS_HOST: 0.0.0.0  # for the other containers; it is not published
      RADIXQ_METRICS_PORT: "9400"
    volumes: [models:/cache]
    stop_grace_period: 30s  # more than --drain-timeout
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      test: *ready-on-9400
      interval: 30s
      start_period: 15m  # it may have weights to download

volumes:
  rabbitmq:
  postgres:
  models:
