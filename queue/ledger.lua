-- Reads the ledger in one step: its version, the queue's length, the living
-- workers, what is held, and the claims at the front of each lane.
local placed, line, lanes, claims, held, workers = unpack(KEYS)
local beat, front = ARGV[1], tonumber(ARGV[2])

local alive, waiting, seen = {}, {}, {}
local known = redis.call("HGETALL", workers)
for i = 1, #known, 2 do
  if redis.call("EXISTS", beat .. known[i]) == 1 then alive[#alive + 1] = known[i + 1] end
end

local function take(key, count)
  for _, id in ipairs(redis.call("ZRANGE", key, 0, count - 1)) do
    local claim = not seen[id] and redis.call("HGET", claims, id)
    if claim then
      waiting[#waiting + 1] = claim
    elseif not seen[id] then -- An earlier release, which knows no lanes, took it from the queue.
      redis.call("ZREM", key, id)
      if redis.call("EXISTS", key) == 0 then redis.call("SREM", lanes, key) end
    end
    seen[id] = true
  end
end
-- Every caller who is told to wait reads this, so sessions, which come in bursts, get a shorter front.
local short = front / 4
take(line, short)
local all = redis.call("SMEMBERS", lanes)
for _, lane in ipairs(all) do
  -- A group is read whole; the other lanes share the front.
  local shared = string.find(lane, ":lane:sessions:", 1, true) and short or front
  take(lane, string.find(lane, ":lane:group:", 1, true) and front or math.max(4, math.floor(shared / #all)))
end
return '{"Version":' .. (redis.call("GET", placed) or "0") .. ',"Queued":' .. redis.call("ZCARD", line)
  .. ',"Workers":[' .. table.concat(alive, ",") .. '],"Held":[' .. table.concat(redis.call("HVALS", held), ",")
  .. '],"Waiting":[' .. table.concat(waiting, ",") .. ']}'
