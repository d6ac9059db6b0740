# docker compose --profile gpu up -d, or --profile cpu. See docs/guides/deployment.md.
name: l3

x-l3: &l3
  image: l3 # `migrate` builds it, and the others start after that.
  pull_policy: never # A registry's image of this name would be someone else's.
  environment:
    L3_DATABASE_URL: postgresql://l3:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/l3
    L3_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    L3_INFERENCE_URL: http://inference:8001
    L3_API_KEY: ${L3_API_KEY:?set it in .env}
  env_file:
    - path: l3.env # Any other L3_ variable, such as those of an S3 store.
      required: false
  volumes:
    - data:/data
    - models:/models
  init: true
  shm_size: 2gb
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-gpus: &gpus
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: all, capabilities: [gpu] }

x-worker: &worker
  <<: *l3
  command: [l3, worker]
  healthcheck:
    test: [CMD, l3, workers, --here]
    interval: 30s
    timeout: 20s
    start_period: 2m

x-inference: &inference
  <<: *l3
  command: [l3, inference, --host, 0.0.0.0, --port, "8001"]
  networks:
    default:
      aliases: [inference]
  healthcheck:
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8001/readyz').raise_for_status()"]
    interval: 15s
    start_period: 1m

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: l3
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, l3]
      interval: 5s

  redis: # It holds only wake-ups, and needs no volume.
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  migrate:
    <<: *l3
    build:
      context: .
      dockerfile: Dockerfile.gpu
    command: [l3, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *l3
    command: [l3, serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    ports:
      - ${L3_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz').raise_for_status()"]
      interval: 15s
      start_period: 1m

  inference-gpu:
    <<: [*inference, *gpus]
    profiles: [gpu]

  worker-gpu:
    <<: [*worker, *gpus]
    profiles: [gpu]

  inference-cpu:
    <<: *inference
    profiles: [cpu]

  worker-cpu:
    <<: *worker
    profiles: [cpu]

volumes:
  database:
  data:
  models:
