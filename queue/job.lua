-- Stores a job if its revision is still the one that was read.
-- Answers 0 when stored, 1 on a conflict and 2 when too many are unfinished.
local record, unfinished = unpack(KEYS)
local id, rev, data, open, limit, retention, channel = unpack(ARGV)

if (redis.call("HGET", record, "rev") or "0") ~= rev then return 1 end
if open == "1" then
  if rev == "0" and redis.call("SCARD", unfinished) >= tonumber(limit) then return 2 end
  redis.call("SADD", unfinished, id)
else
  redis.call("SREM", unfinished, id)
end
redis.call("HSET", record, "rev", tonumber(rev) + 1, "data", data)
redis.call("EXPIRE", record, retention)
redis.call("PUBLISH", channel, id)
return 0
