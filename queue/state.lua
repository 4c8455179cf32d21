-- Stores a saved state if there is room for it, and answers 1 if there was.
local index = KEYS[1]
local prefix, id, data, sealed, retention_ms = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local max_count, max_bytes = tonumber(ARGV[6]), tonumber(ARGV[7])

local count, bytes = 1, #sealed
for _, other in ipairs(redis.call('SMEMBERS', index)) do
  local size = redis.call('HSTRLEN', prefix .. other, 'sealed')
  if size == 0 then
    redis.call('SREM', index, other)
  else
    count, bytes = count + 1, bytes + size
  end
end
if count > max_count or bytes > max_bytes then
  return 0
end
redis.call('HSET', prefix .. id, 'data', data, 'sealed', sealed)
redis.call('PEXPIRE', prefix .. id, retention_ms)
redis.call('SADD', index, id)
return 1
