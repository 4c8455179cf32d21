-- Stores a session record if its revision is still the one that was read, and
-- keeps the queue, the ledger, the lists and the tallies in step with its state.
-- Answers 0 when stored, 1 on a conflict, 2 when the queue is full and 3 when the lane is.
local record, line, lane, lanes, claims, held, placed, live, all, ended, newest, tallies, news, last_placed = unpack(KEYS)
local id, rev, data, state, claim, turn, entry, limit, lane_limit, version,
  retention_ms, now_ms, keep, prefix, channel, tally_ended, tally_wait, tally_wait_ms, wait_ms, worker, held_by, follows, name = unpack(ARGV)

local was_rev, was, was_on = unpack(redis.call("HMGET", record, "rev", "state", "on"))
if (was_rev or "0") ~= rev then return 1 end
if rev == "0" then
  if redis.call("ZCARD", line) >= tonumber(limit) then return 2 end
  if redis.call("ZCARD", lane) >= tonumber(lane_limit) then return 3 end
  redis.call("ZADD", live, 0, entry)
  redis.call("ZADD", all, 0, entry)
end
if version ~= "" then
  if (redis.call("GET", placed) or "0") ~= version then return 1 end
  -- After a refusal, a rival's placements could make the versions of the rest of a pass right again.
  if follows ~= "" and redis.call("GET", last_placed) ~= follows then return 1 end
  redis.call("SET", last_placed, name)
  redis.call("INCR", placed)
end

local holds = state == "starting" or state == "ready"
local on = holds and worker or ""
redis.call("HSET", record, "rev", tonumber(rev) + 1, "data", data, "state", state, "on", on)
if on ~= was_on then
  if was_on and was_on ~= "" then redis.call("SREM", held_by .. was_on, id) end
  if holds then redis.call("SADD", held_by .. on, id) end
end
if state == "queued" then
  redis.call("ZADD", line, turn, id)
  redis.call("ZADD", lane, turn, id)
  redis.call("SADD", lanes, lane)
  redis.call("HSET", claims, id, claim)
elseif redis.call("ZREM", line, id) == 1 then
  redis.call("ZREM", lane, id)
  if redis.call("EXISTS", lane) == 0 then redis.call("SREM", lanes, lane) end
  redis.call("HDEL", claims, id)
end
if holds then redis.call("HSET", held, id, claim) end
if (holds or redis.call("HDEL", held, id) == 1) and redis.call("EXISTS", news) == 1 then
  redis.call("HSET", news, id, holds and claim or "null")
end
if state == "ready" and was == "starting" then
  redis.call("HINCRBY", tallies, tally_wait, 1)
  redis.call("HINCRBY", tallies, tally_wait_ms, wait_ms)
end
if state == "ended" and redis.call("ZREM", live, entry) == 1 then
  redis.call("HINCRBY", tallies, tally_ended, 1)
  redis.call("PEXPIRE", record, retention_ms)
  redis.call("ZADD", ended, string.format("%.0f", now_ms + retention_ms), entry)
  if keep ~= "0" then
    if redis.call("LPUSH", newest, entry) > tonumber(keep) then
      local oldest = redis.call("RPOP", newest)
      local its_record = prefix .. string.sub(oldest, string.find(oldest, ".", 1, true) + 1)
      -- Once a record has expired, a key that is used again gives its id to a new one.
      local expired = tonumber(redis.call("ZSCORE", ended, oldest) or 0) <= tonumber(now_ms)
      if not expired and redis.call("HGET", its_record, "state") == "ended" then redis.call("DEL", its_record) end
      redis.call("ZREM", all, oldest)
      redis.call("ZREM", ended, oldest)
    end
    redis.call("PEXPIRE", newest, retention_ms)
  end
end
redis.call("PUBLISH", channel, id)
return 0
