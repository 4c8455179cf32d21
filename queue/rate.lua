-- Counts one call against a rate (the generic cell rate algorithm), by Redis's
-- clock so that replicas agree. Answers 0, or the microseconds to wait.
local interval, burst = tonumber(ARGV[1]), tonumber(ARGV[2])

local time = redis.call("TIME")
local now = tonumber(time[1]) * 1000000 + tonumber(time[2])
local paid = math.max(tonumber(redis.call("GET", KEYS[1]) or "0"), now) + interval
local wait = paid - now - burst * interval
if wait > 0 then return wait end
redis.call("SET", KEYS[1], string.format("%.0f", paid), "PX", string.format("%.0f", (paid - now) / 1000 + 1))
return 0
