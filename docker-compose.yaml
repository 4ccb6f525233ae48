# mapfold on Airflow's CeleryExecutor. See docs/deployment.md.
name: mapfold

x-settings: &settings
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__DAGS_FOLDER: /opt/mapfold/dags
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "False"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__AUTH_MANAGER: airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /secrets/passwords.json
  AIRFLOW__CORE__FERNET_KEY_CMD: sh -c 'cat $$MAPFOLD_SECRETS/fernet_key'
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD: sh -c 'cat $$MAPFOLD_SECRETS/database_url'
  AIRFLOW__CELERY__BROKER_URL_CMD: sh -c 'cat $$MAPFOLD_SECRETS/broker_url'
  AIRFLOW__API__SECRET_KEY_CMD: sh -c 'cat $$MAPFOLD_SECRETS/api_key'
  AIRFLOW__API_AUTH__JWT_SECRET_CMD: sh -c 'cat $$MAPFOLD_SECRETS/jwt_secret'
  # Each task takes this share of a worker's cores and memory, and uses threads within it.
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  # Airflow fails a task that has been queued too long, whatever its retries, so wait as long as a run may take.
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "86400"
  AIRFLOW__CORE__PARALLELISM: "128"
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG: "128"
  # How soon the tasks of a lost worker are tried again.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "60"
  AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK: "True"
  MAPFOLD_SECRETS: /secrets
  MAPFOLD_HOME: /data
  NUMBA_CACHE_DIR: /tmp/kernels
  MPLCONFIGDIR: /tmp/matplotlib

x-health: &health
  interval: 20s
  timeout: 20s
  retries: 5
  start_period: 60s

x-airflow: &airflow
  build: .
  user: ${AIRFLOW_UID:-50000}:0
  environment: *settings
  env_file:
    - deploy/defaults.env
    - path: .env.cluster
      required: false
  volumes:
    - ${MAPFOLD_DATA:-./data}:/data
    - secrets:/secrets
    - logs:/opt/airflow/logs
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  prepare:
    <<: *airflow
    user: "0:0"
    entrypoint: [bash, -c]
    command:
      - >-
        python /opt/mapfold/deploy/make_secrets.py /secrets postgres:5432 redis:6379
        && mkdir -p /data/input /data/inbox
        && chown -R ${AIRFLOW_UID:-50000}:0 /secrets
        && chown ${AIRFLOW_UID:-50000}:0 /data /data/input /data/inbox /opt/airflow/logs
    restart: "no"
    depends_on: {}

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD_FILE: /secrets/postgres_password
    volumes: [postgres:/var/lib/postgresql, secrets:/secrets:ro]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, localhost, --username, airflow]
    restart: unless-stopped
    depends_on: &prepared
      prepare:
        condition: service_completed_successfully

  redis:
    image: redis:8.8
    user: ${AIRFLOW_UID:-50000}:0
    # The image's entrypoint would switch from root to a user that cannot read the file.
    entrypoint: [redis-server, /secrets/redis.conf]
    volumes: [secrets:/secrets:ro]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis_password) redis-cli ping | grep PONG"]
    restart: unless-stopped
    depends_on: *prepared

  migrate:
    <<: *airflow
    command: db migrate
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy

  api-server:
    <<: *airflow
    command: api-server
    ports: ["127.0.0.1:${MAPFOLD_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, http://localhost:8080/api/v2/monitor/health]

  scheduler:
    <<: *airflow
    command: scheduler
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, http://localhost:8974/health]

  dag-processor:
    <<: *airflow
    command: dag-processor
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "airflow jobs check --job-type DagProcessorJob --local"]

  worker:
    <<: *airflow
    command: celery worker
    stop_grace_period: 1h  # lets running tasks finish
    environment:
      <<: *settings
      DUMB_INIT_SETSID: "0"  # so that Celery alone gets the signal to stop, and lets its tasks finish
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$HOSTNAME"
    depends_on:
      api-server:
        condition: service_healthy

  s3:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    # Only its S3 gateway is open to the other containers.
    command: >-
      server -dir=/store -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -s3.config=/secrets/s3.json
    volumes: [s3:/store, secrets:/secrets:ro]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "echo 's3.bucket.list' | weed shell | grep mapfold || ! echo 's3.bucket.create -name mapfold' | weed shell"]
    restart: unless-stopped
    depends_on: *prepared

volumes:
  logs:
  postgres:
  s3:
  secrets:
