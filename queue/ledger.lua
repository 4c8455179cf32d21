-- Reads the ledger in one step: its version, the queue's length, the living
-- workers, what is held, and the claims at the front of the queue.
local placed, line, claims, held, workers = unpack(KEYS)
local beat, front = unpack(ARGV)

local alive, waiting = {}, {}
local known = redis.call("HGETALL", workers)
for i = 1, #known, 2 do
  if redis.call("EXISTS", beat .. known[i]) == 1 then alive[#alive + 1] = known[i + 1] end
end
for _, id in ipairs(redis.call("ZRANGE", line, 0, tonumber(front) - 1)) do
  waiting[#waiting + 1] = redis.call("HGET", claims, id)
end
return '{"Version":' .. (redis.call("GET", placed) or "0") .. ',"Queued":' .. redis.call("ZCARD", line)
  .. ',"Workers":[' .. table.concat(alive, ",") .. '],"Held":[' .. table.concat(redis.call("HVALS", held), ",")
  .. '],"Waiting":[' .. table.concat(waiting, ",") .. ']}'
