-- Counts an artifact for its owner, or with the id alone stops counting it.
-- Answers the ids of the owner's oldest artifacts that no longer fit the limit.
local files, sizes = unpack(KEYS)
local id, size, expires, limit, now = unpack(ARGV)

local function drop(file)
  local bytes = redis.call("HGET", sizes, file)
  redis.call("ZREM", files, file)
  if not bytes then return end
  redis.call("HDEL", sizes, file)
  if redis.call("HINCRBY", sizes, "total", "-" .. bytes) <= 0 then redis.call("DEL", sizes) end
end

drop(id)
local evicted = {}
if not size then return evicted end

for _, file in ipairs(redis.call("ZRANGEBYSCORE", files, "-inf", now)) do drop(file) end
while tonumber(redis.call("HGET", sizes, "total") or "0") + tonumber(size) > tonumber(limit) do
  local oldest = redis.call("ZRANGE", files, 0, 0)[1]
  if not oldest then break end
  drop(oldest)
  evicted[#evicted + 1] = oldest
end
redis.call("ZADD", files, expires, id)
redis.call("HSET", sizes, id, size)
redis.call("HINCRBY", sizes, "total", size)
local last = string.format("%.0f", tonumber(redis.call("ZRANGE", files, -1, -1, "WITHSCORES")[2]))
redis.call("PEXPIREAT", files, last)
redis.call("PEXPIREAT", sizes, last)
return evicted
