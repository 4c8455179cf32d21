#!/bin/bash
# Makes the farm's secrets if there are none, then runs Redis on a socket and no port.
set -euo pipefail
umask 027
for secret in /shared/token /shared/secret-key; do
  if [ ! -s $secret ]; then
    printf '%s\n' "$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')" >$secret.new
    mv $secret.new $secret
  fi
done
exec redis-server --port 0 --unixsocket /shared/redis.sock --unixsocketperm 660 \
  --dir /data --appendonly yes --save '' --maxmemory-policy noeviction "$@"
