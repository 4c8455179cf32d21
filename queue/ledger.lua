-- Reads the ledger in one step: its version, the queue's length, the claims at the front of each lane,
-- the living workers and what is held.
--
-- Whoever places sessions reads it many times a second, and so gives a mark. Until the hash "news" expires,
-- session.lua notes there each claim that changes. A caller who comes back with its mark, and knows of every
-- placement, gets only those, as "News", in place of the workers and all that is held.
local placed, line, lanes, claims, held, workers, news = unpack(KEYS)
local beat, front, last_mark, known_version, mark, news_for = ARGV[1], tonumber(ARGV[2]), unpack(ARGV, 3)

local waiting, seen = {}, {}
local function take(key, count)
  local ids = {}
  for _, id in ipairs(redis.call("ZRANGE", key, 0, count - 1)) do
    if not seen[id] then ids[#ids + 1], seen[id] = id, true end
  end
  if #ids == 0 then return end
  for i, claim in ipairs(redis.call("HMGET", claims, unpack(ids))) do
    if claim then
      waiting[#waiting + 1] = claim
    else -- An earlier release, which knows no lanes, took it from the queue.
      redis.call("ZREM", key, ids[i])
      if redis.call("EXISTS", key) == 0 then redis.call("SREM", lanes, key) end
    end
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
local version = redis.call("GET", placed) or "0"
local head = '{"Version":' .. version .. ',"Queued":' .. redis.call("ZCARD", line) .. ',"Waiting":[' .. table.concat(waiting, ",") .. ']'

if mark then
  local follows = version == known_version and redis.call("HGET", news, "mark") == last_mark
  local changed, left = follows and redis.call("HGETALL", news), follows and redis.call("PTTL", news) or news_for
  redis.call("DEL", news)
  redis.call("HSET", news, "mark", mark)
  redis.call("PEXPIRE", news, left)
  if follows then
    local members = {}
    for i = 1, #changed, 2 do
      if changed[i] ~= "mark" then members[#members + 1] = '"' .. changed[i] .. '":' .. changed[i + 1] end
    end
    return head .. ',"News":{' .. table.concat(members, ",") .. '}}'
  end
end

local alive, known = {}, redis.call("HGETALL", workers)
for i = 1, #known, 2 do
  if redis.call("EXISTS", beat .. known[i]) == 1 then alive[#alive + 1] = known[i + 1] end
end
return head .. ',"Workers":[' .. table.concat(alive, ",") .. '],"Held":[' .. table.concat(redis.call("HVALS", held), ",") .. ']}'
