#!/usr/bin/env bash
# Starts or stops a Docker engine for tests. It needs root, and leaves the firewall alone.
#
#   scripts/private-docker.sh start|stop STATE_DIR
set -euo pipefail
state=$2
as_root=() && [ "$(id -u)" = 0 ] || as_root=(sudo)
case $1 in
start)
  "${as_root[@]}" install -d -o "$(id -u)" "$state"
  "${as_root[@]}" dockerd --host "unix://$state/docker.sock" --group "$(id -gn)" --data-root "$state/data" --exec-root "$state/exec" \
    --pidfile "$state/pid" --iptables=false --ip-forward=false --ip-masq=false --cgroup-parent slowlane-test >"$state/log" 2>&1 &
  until docker --host "unix://$state/docker.sock" info >/dev/null 2>&1; do
    [ -d /proc/$! ] || { tail "$state/log" >&2 && exit 1; }
    sleep 0.2
  done
  ;;
stop)
  pid=$(cat "$state/pid") && "${as_root[@]}" kill "$pid"
  while [ -e "$state/pid" ] && [ -d "/proc/$pid" ]; do sleep 0.2; done
  ;;
esac
