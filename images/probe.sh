#!/bin/bash
# Succeeds if this container answers GET PATH with 200. The image has no curl.
#
#   slowlane-probe [PORT [PATH]]
set -eu
exec 3<>"/dev/tcp/127.0.0.1/${1:-7700}"
printf 'GET %s HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n' "${2:-/readyz}" >&3
read -r -t 5 _ status _ <&3
[ "$status" = 200 ]
