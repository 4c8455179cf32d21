-- Stores an origin's priors if they are still as they were read, and drops the
-- owner's least recently taught origins. Answers 0 if stored, 1 on a conflict.
local record, index = KEYS[1], KEYS[2]
local was, data, now_ms, retention_ms, max_origins = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])

if (redis.call('GET', record) or '') ~= was then
  return 1
end
redis.call('SET', record, data, 'PX', retention_ms)
redis.call('ZADD', index, now_ms, record)
redis.call('PEXPIRE', index, retention_ms)
for _, old in ipairs(redis.call('ZRANGE', index, 0, -max_origins - 1)) do
  redis.call('DEL', old)
  redis.call('ZREM', index, old)
end
return 0
