-- Lets one process at a time place sessions. Answers 1 if the caller is to make a pass.
-- Whoever is turned away leaves word, and the holder then makes one more.
local line, holder, wanted = unpack(KEYS)
local token, raced, holdFor = unpack(ARGV)

local current = redis.call("GET", holder)
if current and current ~= token then
  redis.call("SET", wanted, "")
  return 0
end
local asked = redis.call("DEL", wanted) == 1 or raced == "1" or not current
if not asked or redis.call("ZCARD", line) == 0 then
  redis.call("DEL", holder)
  return 0
end
redis.call("SET", holder, token, "PX", holdFor)
return 1
