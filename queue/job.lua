-- Stores a job if its revision is still the one that was read. Answers 0 when
-- stored, 1 on a conflict, 2 when too many are unfinished and 3 when too many
-- of its owner's are, or 4 when its owner has too many calls kept. A quota of 0
-- is none. The admin is the owner with no name.
local record, unfinished, owned, calls, finished = unpack(KEYS)
local id, rev, data, open, limit, retention, channel, quota, created, most_calls, most_finished, prefix = unpack(ARGV)

if (redis.call("HGET", record, "rev") or "0") ~= rev then return 1 end
if rev == "0" and open ~= "1" then
  redis.call("ZREMRANGEBYSCORE", calls, "-inf", string.format("%.0f", created - retention * 1000000))
  if redis.call("ZCARD", calls) >= tonumber(most_calls) then return 4 end
  redis.call("ZADD", calls, created, id)
  redis.call("EXPIRE", calls, retention)
end
if open == "1" then
  if rev == "0" and redis.call("SCARD", unfinished) >= tonumber(limit) then return 2 end
  if rev == "0" and quota ~= "0" and redis.call("ZCARD", owned) >= tonumber(quota) then return 3 end
  if rev == "0" then redis.call("LREM", finished, 0, id) end -- an expired job under the same key
  redis.call("ZADD", owned, created, id)
  redis.call("EXPIRE", owned, retention)
  redis.call("SADD", unfinished, id)
else
  redis.call("SREM", unfinished, id)
  if redis.call("ZREM", owned, id) == 1 then
    if redis.call("LPUSH", finished, id) > tonumber(most_finished) then
      redis.call("DEL", prefix .. redis.call("RPOP", finished))
    end
    redis.call("EXPIRE", finished, retention)
  end
end
redis.call("HSET", record, "rev", tonumber(rev) + 1, "data", data)
redis.call("EXPIRE", record, retention)
redis.call("PUBLISH", channel, id)
return 0
