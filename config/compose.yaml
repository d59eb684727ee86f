# deja, NATS and Prometheus on one machine. docs/deployment.md says how to make the two secrets.
name: deja

services:
  deja:
    build: ..
    image: deja
    environment:
      DEJA_ACCESS_TOKENS_FILE: /run/secrets/tokens.toml
      DEJA_NATS_URL: nats://nats:4222
    secrets: [tokens.toml]
    volumes: [deja:/var/lib/deja]
    ports: ["127.0.0.1:7341:7341"]
    depends_on: [nats]
    restart: unless-stopped
    # Time to drain and checkpoint. Being killed loses nothing that was acknowledged.
    stop_grace_period: 2m
    # Reaps what an action's command leaves behind.
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  nats:
    image: nats:2.11-alpine
    command: [--jetstream, --store_dir, /data]
    volumes: [nats:/data]
    # Whoever reaches this port feeds deja, and reads its decisions, without a token.
    ports: ["127.0.0.1:4222:4222"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [prometheus.token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

secrets:
  tokens.toml:
    file: ${DEJA_SECRETS:-~/.config/deja}/tokens.toml
  prometheus.token:
    file: ${DEJA_SECRETS:-~/.config/deja}/prometheus.token

volumes:
  deja:
  nats:
  prometheus:
