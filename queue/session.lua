-- Stores a session record if its revision is still the one that was read, and
-- keeps the queue, the ledger and the lists in step with its state.
-- Answers 0 when stored, 1 on a conflict and 2 when the queue is full.
local record, line, claims, held, placed, live, all = unpack(KEYS)
local id, rev, data, state, claim, turn, entry, limit, version, retention, oldest, channel = unpack(ARGV)

if (redis.call("HGET", record, "rev") or "0") ~= rev then return 1 end
if rev == "0" then
  if redis.call("ZCARD", line) >= tonumber(limit) then return 2 end
  redis.call("ZADD", live, 0, entry)
  redis.call("ZADD", all, 0, entry)
  redis.call("ZREMRANGEBYLEX", all, "-", "(" .. oldest)
end
if version ~= "" then
  if (redis.call("GET", placed) or "0") ~= version then return 1 end
  redis.call("INCR", placed)
end

redis.call("HSET", record, "rev", tonumber(rev) + 1, "data", data)
if state == "queued" then
  redis.call("ZADD", line, turn, id)
  redis.call("HSET", claims, id, claim)
else
  redis.call("ZREM", line, id)
  redis.call("HDEL", claims, id)
end
if state == "starting" or state == "ready" then
  redis.call("HSET", held, id, claim)
else
  redis.call("HDEL", held, id)
end
if state == "ended" then
  redis.call("ZREM", live, entry)
  redis.call("EXPIRE", record, retention)
end
redis.call("PUBLISH", channel, id)
return 0
