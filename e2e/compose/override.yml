# What scripts/test-compose.sh adds to docker-compose.yml. Paths start at the checkout's root.
services:
  # A test engine may forward nothing, so builds use the host's network.
  redis: { build: { network: host } }
  api: { build: { network: host } }
  worker: { build: { network: host } }
  browser: { build: { network: host } }
  site:
    build:
      context: e2e/compose
      dockerfile: site.Dockerfile
      network: host
      args:
        BASE_IMAGE:
    stop_signal: SIGKILL
    ports: ["127.0.0.1:0:80"]
    networks:
      browsers:
        aliases: [shop.test, unlisted.test]
