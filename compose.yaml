# A server, a worker and PostgreSQL. docs/operations.md says how to start them.
x-bethink: &bethink
  build: .
  init: true
  restart: unless-stopped
  environment: &environment
    BETHINK_STORE: postgresql://bethink@postgres/bethink
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, as in a file .env}
    BETHINK_LLM: ${BETHINK_LLM:-none}
    # Passed on only where they are set.
    BETHINK_SCOPE:
    BETHINK_ENCODER:
    BETHINK_LLM_WINDOW:
    BETHINK_TOKEN_CAP:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    ANTHROPIC_API_KEY:
    ANTHROPIC_BASE_URL:
  depends_on:
    postgres:
      condition: service_healthy

services:
  server:
    <<: *bethink
    command: [serve, --host, 0.0.0.0, --no-work]
    ports: ["127.0.0.1:8765:8765"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8765/ready')"]
      interval: 10s

  worker:
    <<: *bethink
    command: [worker, --host, 0.0.0.0, --metrics-port, "9765"]
    environment:
      <<: *environment
      BETHINK_SCOPE: ""  # the server leaves it the work of every scope

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bethink
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, as in a file .env}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bethink]
      interval: 2s
      retries: 30

volumes:
  data:
