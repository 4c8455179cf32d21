-- Lets one process at a time place sessions. Answers 1 if the caller is to make a pass, and 2 if it
-- stays the holder with nothing to do. Whoever is turned away leaves word, and the holder then makes one more.
local line, holder, wanted = unpack(KEYS)
local token, raced, stays, resigns, hold_for, channel, signal = unpack(ARGV)

local current, empty = redis.call("GET", holder), redis.call("EXISTS", line) == 0
if current and current ~= token then
  if not empty and redis.call("SETNX", wanted, "") == 1 then redis.call("PUBLISH", channel, signal) end
  return 0
end
local asked = (redis.call("DEL", wanted) == 1 or raced == "1" or not current) and not empty
if resigns == "1" or not asked and stays ~= "1" then
  redis.call("DEL", holder)
  return 0
end
redis.call("SET", holder, token, "PX", hold_for)
return asked and 1 or 2
