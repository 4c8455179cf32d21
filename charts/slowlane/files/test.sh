# helm test: leases a throttled browser, and has a page in it measure the throttles.
set -euo pipefail
session=$(slowlane session open --cpu-rate "$RATE" --cpu-engine governor --network 'Slow 4G' --ttl-s 300 --wait-s 180 --label by=helm-test --json) ||
  { echo "$session" && exit 1; }
id=$(grep -o -m 1 'ses_[a-z0-9]*' <<<"$session")
trap 'slowlane session close "$id"' EXIT
slowlane session show "$id"

# verify exits with 1 when a busy node makes the page slower than asked. Only too fast fails here.
table=$(slowlane session verify "$id") || [ $? = 1 ]
echo "$table"
awk -v rate="$RATE" '
  $1 == "slowdown" && $4 + 0 >= rate / 2 { slowed = 1 }
  $1 == "latency" && $5 + 0 >= $3 / 2 && $3 > 0 { delayed = 1 }
  END { if (!slowed || !delayed) { print "the throttles are not in force"; exit 1 } }' <<<"$table"
