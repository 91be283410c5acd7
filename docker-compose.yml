# The demo on PostgreSQL and Redis. docs/deployment.md also shows how to follow a real cluster.
#   docker compose up --build --detach
#   docker compose logs migrate          # has the link to sign in with
name: kscheduler

x-kscheduler: &kscheduler
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - kscheduler-secrets:/secrets/kscheduler:ro
  environment:
    DATABASE_URL_FILE: /secrets/kscheduler/database-url
    REDIS_URL_FILE: /secrets/kscheduler/redis-url
    KSCHEDULER_SECRET_KEY_FILE: /secrets/kscheduler/secret-key
    KSCHEDULER_ALLOWED_HOSTS: ${KSCHEDULER_ALLOWED_HOSTS:-}
    KSCHEDULER_BEHIND_TLS_PROXY: ${KSCHEDULER_BEHIND_TLS_PROXY:-false}
    KSCHEDULER_KUBERNETES_VERSION: ${KSCHEDULER_KUBERNETES_VERSION:-}
    KSCHEDULER_FEATURE_GATES: ${KSCHEDULER_FEATURE_GATES:-}

x-role: &role
  <<: *kscheduler
  restart: unless-stopped
  stop_grace_period: 35s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-check: &check
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  secrets:
    <<: *kscheduler
    command: kscheduler role secrets /secrets --postgres postgres:5432 --redis redis:6379
    environment: {}
    network_mode: none
    volumes:
      - kscheduler-secrets:/secrets/kscheduler
      - postgres-secrets:/secrets/postgres
      - redis-secrets:/secrets/redis

  postgres:
    image: postgres:15
    restart: unless-stopped
    depends_on:
      secrets: {condition: service_completed_successfully}
    environment:
      POSTGRES_USER: kscheduler
      POSTGRES_DB: kscheduler
      POSTGRES_PASSWORD_FILE: /secrets/postgres/password
    volumes:
      - postgres-secrets:/secrets/postgres:ro
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      # Over TCP, since the image's first, temporary server answers on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, kscheduler]

  redis:
    image: redis:7
    # It keeps nothing: the database has every run, and lost messages are sent again.
    command: [redis-server, /secrets/redis/redis.conf, --bind, 0.0.0.0, --port, "6379", --save, ""]
    restart: unless-stopped
    depends_on:
      secrets: {condition: service_completed_successfully}
    volumes:
      - redis-secrets:/secrets/redis:ro
    healthcheck:
      <<: *check
      test: REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli -p 6379 ping | grep -q PONG

  migrate:
    <<: *kscheduler
    command: kscheduler role migrate --demo --url http://127.0.0.1:${KSCHEDULER_PORT:-8000}
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *role
    command: kscheduler role web --host 0.0.0.0 --port 8000
    ports:
      - 127.0.0.1:${KSCHEDULER_PORT:-8000}:8000
    healthcheck:
      <<: *check
      test: [CMD, kscheduler, role, check, web, --port, "8000"]

  engine:
    <<: *role
    command: kscheduler role engine
    healthcheck:
      <<: *check
      test: [CMD, kscheduler, role, check, engine]

  worker:
    <<: *role
    # Two long runs at once. It also starts a process of its own for one-click runs.
    command: kscheduler role worker --concurrency 2
    deploy:
      replicas: 2
    healthcheck:
      <<: *check
      test: [CMD, kscheduler, role, check, worker]

  beat:
    <<: *role
    command: kscheduler role beat
    healthcheck:
      <<: *check
      test: [CMD, kscheduler, role, check, beat]

volumes:
  database:
  kscheduler-secrets:
  postgres-secrets:
  redis-secrets:
