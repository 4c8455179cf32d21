-- Every change to a sweep, as one script: ARGV[1] names the operation. A turn is named "sweep/lane/index".
--
-- PREFIX:ID          hash: the record, the plan and the tally
-- PREFIX:ID:lanes    hash: lane -> "length sent open"
-- PREFIX:ID:ready    the lanes that may send a turn, by the share that they have sent
-- PREFIX:ID:runs     hash: "lane/index" -> "token runs"
-- PREFIX:ID:audits   hash: "lane/index" -> artifact id
-- open               the sweeps that have not ended, by when each last sent a turn
-- turns              hash: each sent or claimed turn -> "browsers token contended lost"; token 0 is unclaimed
-- due                the same turns, by when they lapse
-- tickets            those that no worker has taken, in the order in which they were sent
-- ended              the sweeps that have ended, by when; with ":KEEPER", that keeper's
-- keepers            the owners, and each one's monitors, by the bytes of their ended sweeps
-- sessions           hash: owner -> the browsers that it holds as sessions
-- shared             hash: the window, the browsers in it, counters and when it was last tended
local open, turns, due, ended, keepers, sessions, shared, list, tickets = unpack(KEYS)
local operation, prefix, channel, lapse = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local function arg(i) return ARGV[4 + i] end

local clock = redis.call("TIME")
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

local function whole(n) return string.format("%.0f", n) end
local function number(key, field) return tonumber(redis.call("HGET", key, field) or 0) end
local function numbers(text)
  local all = {}
  for word in string.gmatch(text or "", "%d+") do all[#all + 1] = tonumber(word) end
  return unpack(all)
end
local function join(...)
  local words = {}
  for i, n in ipairs({ ... }) do words[i] = whole(n) end
  return table.concat(words, " ")
end
local function split(turn) return string.match(turn, "^(.*)/((%d+)/%d+)$") end
local function expect(turn) redis.call("ZADD", due, whole(now + lapse), turn) end

local function send(turn, browsers, contended, lost)
  redis.call("HSET", turns, turn, join(browsers, 0, contended, lost))
  expect(turn)
  redis.call("ZADD", tickets, "NX", redis.call("HINCRBY", shared, "tickets", 1), turn)
end

local function forget(turn, key, browsers)
  redis.call("HDEL", turns, turn)
  redis.call("ZREM", due, turn)
  redis.call("ZREM", tickets, turn)
  redis.call("HINCRBY", shared, "open", -browsers)
  redis.call("HINCRBY", key, "open", -browsers)
end

local function moveLane(key, lane, moreSent, moreOpen)
  local length, sent, busy = numbers(redis.call("HGET", key .. ":lanes", lane))
  sent, busy = sent + moreSent, busy + moreOpen
  redis.call("HSET", key .. ":lanes", lane, join(length, sent, busy))
  if sent < length and busy < number(key, "per_origin") then
    redis.call("ZADD", key .. ":ready", whole(sent / length * 1e9), lane)
  else
    redis.call("ZREM", key .. ":ready", lane)
  end
  return sent
end

-- upcoming is the lane of a sweep's next turn and the browsers that it takes, if its limits leave room.
local function upcoming(s)
  local lane = redis.call("ZRANGE", s.key .. ":ready", 0, 0)[1]
  if not lane then return end
  local _, sent = numbers(redis.call("HGET", s.key .. ":lanes", lane))
  local browsers = s.browsers[sent % #s.browsers + 1]
  if s.atOnce == 0 or s.open + browsers <= s.atOnce then return lane, browsers end
end

-- feed fills the window. The next turn goes to the owner, and then the sweep, that has the fewest
-- browsers; between equals, to the one that has waited longest.
local function feed()
  local room = number(shared, "window") - number(shared, "open")
  if room <= 0 then return end
  local sweeps, held, served, full = {}, {}, {}, {}
  local order = redis.call("ZRANGE", open, 0, -1, "WITHSCORES")
  for i = 1, #order, 2 do
    local key = prefix .. order[i]
    local f = redis.call("HMGET", key, "owner", "open", "at_once", "quota", "browsers")
    local s = { id = order[i], key = key, owner = f[1], open = tonumber(f[2]), atOnce = tonumber(f[3]), quota = tonumber(f[4]) }
    s.browsers, s.served = { numbers(f[5]) }, tonumber(order[i + 1])
    sweeps[#sweeps + 1] = s
    held[s.owner], served[s.owner] = (held[s.owner] or 0) + s.open, math.max(served[s.owner] or 0, s.served)
  end
  local function before(a, b)
    if held[a.owner] ~= held[b.owner] then return held[a.owner] < held[b.owner] end
    if served[a.owner] ~= served[b.owner] then return served[a.owner] < served[b.owner] end
    if a.open ~= b.open then return a.open < b.open end
    return a.served < b.served
  end
  while room > 0 and #sweeps > 0 do
    local first = 1
    for i = 2, #sweeps do
      if before(sweeps[i], sweeps[first]) then first = i end
    end
    local s = sweeps[first]
    local lane, browsers = upcoming(s)
    -- A turn beyond its owner's quota would only sit in the window. The owner's other sweeps wait with
    -- it, or a load step would never find its room.
    if lane and s.quota > 0 and number(sessions, s.owner) + held[s.owner] + browsers > s.quota then full[s.owner] = true end
    if lane and not full[s.owner] then
      send(s.id .. "/" .. lane .. "/" .. whole(moveLane(s.key, lane, 1, 1) - 1), browsers, 0, 0)
      s.served = redis.call("HINCRBY", shared, "sent", 1)
      redis.call("ZADD", open, whole(s.served), s.id)
      redis.call("HINCRBY", shared, "open", browsers)
      s.open = redis.call("HINCRBY", s.key, "open", browsers)
      room, held[s.owner], served[s.owner] = room - browsers, held[s.owner] + browsers, s.served
    else
      table.remove(sweeps, first)
    end
  end
end

local function keeperOf(key) return redis.call("HGET", key, "keeper") or redis.call("HGET", key, "owner") end

local function finish(id, state)
  local key = prefix .. id
  redis.call("HSET", key, "state", state, "ended", whole(now))
  redis.call("HDEL", key, "secret")
  redis.call("UNLINK", key .. ":lanes", key .. ":ready")
  redis.call("ZREM", open, id)
  redis.call("ZADD", ended, whole(now), id)
  local keeper, bytes = keeperOf(key), number(key, "bytes")
  redis.call("ZADD", ended .. ":" .. keeper, whole(now), id)
  redis.call("ZINCRBY", keepers, bytes, keeper)
  redis.call("HINCRBY", shared, "kept", bytes)
  redis.call("PUBLISH", channel .. id, id)
end

local function delete(id)
  if redis.call("ZREM", ended, id) == 0 then return end
  local key = prefix .. id
  local f = redis.call("HMGET", key, "entry", "owner", "bytes")
  if f[1] then
    redis.call("ZREM", list, f[1])
    redis.call("ZREM", list .. ":" .. f[2], f[1])
    local keeper = keeperOf(key)
    redis.call("ZREM", ended .. ":" .. keeper, id)
    if tonumber(redis.call("ZINCRBY", keepers, -tonumber(f[3]), keeper)) <= 0 then redis.call("ZREM", keepers, keeper) end
    redis.call("HINCRBY", shared, "kept", -tonumber(f[3]))
  end
  redis.call("UNLINK", key, key .. ":runs", key .. ":audits")
end

local function retry(turn, why)
  local browsers, _, contended, lost = numbers(redis.call("HGET", turns, turn))
  if why == "contended" then contended = contended + 1 end
  if why == "lost" then lost = lost + 1 end
  if why ~= "later" then redis.call("HINCRBY", prefix .. split(turn), "retried_" .. why, browsers) end
  send(turn, browsers, contended, lost)
end

local function holds(turn, token)
  local _, current = numbers(redis.call("HGET", turns, turn))
  return current == tonumber(token)
end

local operations = {}

-- create answers 0 when stored, 1 if the id is taken, 2 if the farm has too many and 3 if the owner has.
function operations.create()
  local id, owner, entry = arg(1), arg(2), arg(3)
  local key = prefix .. id
  if redis.call("EXISTS", key) == 1 then return 1 end
  local others, own = redis.call("ZRANGE", open, 0, -1), 0
  if #others >= tonumber(arg(4)) then return 2 end
  for _, other in ipairs(others) do
    if redis.call("HGET", prefix .. other, "owner") == owner then own = own + 1 end
  end
  if owner ~= "" and own >= tonumber(arg(5)) then return 3 end
  redis.call("HSET", key, "state", "queued", "open", 0, "owner", owner, "entry", entry, unpack(ARGV, 11))
  local lane = 0
  for length in string.gmatch(arg(6), "%d+") do
    redis.call("HSET", key .. ":lanes", lane, length .. " 0 0")
    redis.call("ZADD", key .. ":ready", 0, lane)
    lane = lane + 1
  end
  redis.call("ZADD", open, 0, id)
  redis.call("ZADD", list, 0, entry)
  if owner ~= "" then redis.call("ZADD", list .. ":" .. owner, 0, entry) end
  return 0
end

function operations.cancel()
  local id = arg(1)
  if not redis.call("ZSCORE", open, id) then return 0 end
  local all = redis.call("HGETALL", turns)
  for i = 1, #all, 2 do
    if split(all[i]) == id then forget(all[i], prefix .. id, (numbers(all[i + 1]))) end
  end
  finish(id, "cancelled")
  feed()
  return 1
end

function operations.delete()
  delete(arg(1))
  return 1
end

function operations.verdict()
  if redis.call("ZSCORE", ended, arg(1)) then redis.call("HSET", prefix .. arg(1), "verdict", arg(2)) end
  return 1
end

-- tend answers 1 if the caller is to go on with fill.
function operations.tend()
  local forced, retention, mostKept = arg(1) == "1", tonumber(arg(2)), tonumber(arg(3))
  local since = now - number(shared, "tended")
  if not forced and since >= 0 and since < 900 then return 0 end
  redis.call("HSET", shared, "tended", whole(now))
  -- While Redis was away no worker could give a sign of life, so they all get time to.
  if since > lapse / 2 then redis.call("HSET", shared, "steady", whole(now)) end
  if now - number(shared, "steady") > lapse / 2 then
    for _, turn in ipairs(redis.call("ZRANGEBYSCORE", due, "-inf", whole(now))) do
      retry(turn, holds(turn, 0) and "later" or "lost")
    end
  end
  for _, id in ipairs(redis.call("ZRANGEBYSCORE", ended, "-inf", whole(now - retention), "LIMIT", 0, 100)) do delete(id) end
  for _ = 1, 100 do -- Whoever keeps most makes room.
    local keeper = number(shared, "kept") > mostKept and redis.call("ZREVRANGE", keepers, 0, 0)[1]
    local oldest = keeper and redis.call("ZRANGE", ended .. ":" .. keeper, 0, 0)[1]
    if not oldest then break end
    delete(oldest)
  end
  return math.min(1, redis.call("ZCARD", open))
end

function operations.fill()
  redis.call("HSET", shared, "window", arg(1))
  redis.call("DEL", sessions)
  for i = 6, #ARGV, 2 do redis.call("HSET", sessions, ARGV[i], ARGV[i + 1]) end
  feed()
  return 1
end

-- claim answers "browsers token contended lost entry", or 0.
function operations.claim()
  local turn = arg(1)
  local browsers, token, contended, lost = numbers(redis.call("HGET", turns, turn))
  if token ~= 0 then return 0 end
  local claim = join(browsers, redis.call("HINCRBY", shared, "claims", 1), contended, lost)
  redis.call("HSET", turns, turn, claim)
  expect(turn)
  local key = prefix .. split(turn)
  if redis.call("HSETNX", key, "started", whole(now)) == 1 then redis.call("HSET", key, "state", "running") end
  return claim .. " " .. redis.call("HGET", key, "entry")
end

function operations.keep()
  if not holds(arg(1), arg(2)) then return 0 end
  expect(arg(1))
  return 1
end

function operations.retry()
  if not holds(arg(1), arg(2)) then return 0 end
  retry(arg(1), arg(3))
  return 1
end

function operations.record()
  local turn, token = arg(1), arg(2)
  local id, place, lane = split(turn)
  local key = prefix .. id
  if not holds(turn, token) then
    return string.match(redis.call("HGET", key .. ":runs", place) or "", "^%d+") == token and 1 or 0
  end
  local browsers = numbers(redis.call("HGET", turns, turn))
  redis.call("HSET", key .. ":runs", place, token .. " " .. arg(3))
  redis.call("HINCRBY", key, "bytes", #arg(3))
  redis.call("HINCRBY", key, "failed", arg(4))
  redis.call("HINCRBY", key, "contended", arg(5))
  if arg(6) ~= "" then redis.call("HSET", key .. ":audits", place, arg(6)) end
  forget(turn, key, browsers)
  moveLane(key, lane, 0, -1)
  if redis.call("HINCRBY", key, "recorded", browsers) >= number(key, "runs") then finish(id, "done") end
  feed()
  return 1
end

function operations.drop()
  local audits = prefix .. arg(1) .. ":audits"
  if redis.call("HEXISTS", audits, arg(2)) == 0 then return 0 end
  redis.call("HDEL", audits, unpack(ARGV, 7))
  return 1
end

local result = operations[operation]()
return type(result) == "number" and whole(result) or result
