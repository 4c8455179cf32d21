# A farm on one Docker host. See docs/compose.md.
#
#   docker compose up --detach --wait
#   docker compose exec api cat /shared/token
name: slowlane

# Build arguments and settings without a value come from the shell or from .env.
x-build: &build
  context: .
  args:
    BASE_IMAGE:
    GO_IMAGE:
    GOPROXY:
    VERSION:

x-settings: &settings
  SLOWLANE_REDIS: unix:///shared/redis.sock
  SLOWLANE_TOKEN:
  SLOWLANE_SECRET_KEY:
  SLOWLANE_PUBLIC_URL:
  SLOWLANE_ALLOW_NET:
  SLOWLANE_SITE_CA: ${SLOWLANE_SITE_CA:+/site-ca.pem}
  SLOWLANE_UPSTREAM_PROXY:
  SLOWLANE_UPSTREAM_BYPASS:
  SLOWLANE_MAX_CPU_RATE:
  SLOWLANE_MAX_TTL:
  SLOWLANE_LOG_LEVEL:
  SLOWLANE_LOG_FORMAT:

# In the shell and in .env, SLOWLANE_SITE_CA names a file of the host.
x-site-ca: &site-ca
  type: bind
  source: ${SLOWLANE_SITE_CA:-/dev/null}
  target: /site-ca.pem
  read_only: true
  bind: { create_host_path: false }

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-server: &server
  <<: *service
  build:
    <<: *build
    dockerfile: images/server.Dockerfile
  # A secret that was not given is the one that the redis service made at its first start.
  entrypoint:
    - bash
    - -ec
    - |
      SLOWLANE_TOKEN=$${SLOWLANE_TOKEN:-$$(cat /shared/token)}
      SLOWLANE_SECRET_KEY=$${SLOWLANE_SECRET_KEY:-$$(cat /shared/secret-key)}
      export SLOWLANE_TOKEN SLOWLANE_SECRET_KEY
      exec slowlane "$$@"
    - slowlane
  tmpfs: ["/tmp:mode=1777"]
  networks: [browsers]
  # Above --drain-timeout (20 s) and the time that it takes to remove the browsers.
  stop_grace_period: 60s

x-health: &health
  interval: 3s
  timeout: 6s
  retries: 5
  start_period: 2m

services:
  # It has no network, so no browser can reach it. The API and the workers share its socket.
  redis:
    <<: *service
    build:
      context: images
      dockerfile: redis.Dockerfile
      args:
        BASE_IMAGE:
    network_mode: none
    volumes:
      - redis:/data
      - shared:/shared
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli -s /shared/redis.sock ping | grep -q PONG"]

  api:
    <<: *server
    command: [api]
    environment:
      <<: *settings
      SLOWLANE_ARTIFACT_RETENTION:
      SLOWLANE_ARTIFACT_MAX_MB:
    # It fetches sitemaps, so it needs the name by which browsers reach the host.
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["${SLOWLANE_PUBLISH:-127.0.0.1:7700}:7700"]
    volumes:
      - artifacts:/data
      - shared:/shared:ro
      - *site-ca
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, slowlane-probe, "7700", /readyz]

  worker:
    <<: *server
    command: [worker]
    # Root, with no capability, owns the Docker socket on every host. The group opens /shared.
    user: "0:10001"
    environment:
      <<: *settings
      SLOWLANE_DRIVER: docker
      SLOWLANE_IMAGE: ${COMPOSE_PROJECT_NAME}-browser
      SLOWLANE_DOCKER_NETWORK: ${COMPOSE_PROJECT_NAME}_browsers
      SLOWLANE_API_URL: http://api:7700
      SLOWLANE_METRICS_LISTEN: 127.0.0.1:7702
      SLOWLANE_END_LEASES: last
      SLOWLANE_SLOTS:
      SLOWLANE_WARM:
      SLOWLANE_CPUS:
      SLOWLANE_LEASE_MEMORY_MB:
    volumes:
      - ${SLOWLANE_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - shared:/shared:ro
      - *site-ca
    depends_on:
      api: { condition: service_healthy }
      browser: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, slowlane-probe, "7702", /readyz]

  # This builds the image from which workers start each lease, and exits.
  browser:
    build:
      <<: *build
      dockerfile: images/browser.Dockerfile
      target: ${SLOWLANE_BROWSER_TARGET:-browser}
    entrypoint: [slowlane, version]
    network_mode: none

networks:
  browsers:

volumes:
  redis:
  artifacts:
  shared:
