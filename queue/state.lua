-- Stores a saved state if there is room for it. Answers 0 when stored, 1 when the
-- farm has no room and 2 when its owner has none. The admin's owner is "".
local index = KEYS[1]
local prefix, id, data, sealed, retention_ms = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local max_count, max_bytes, owner, shares = tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8], tonumber(ARGV[9])

local count, bytes = 1, #sealed
local own_count, own_bytes = count, bytes
for _, other in ipairs(redis.call('SMEMBERS', index)) do
  local size = redis.call('HSTRLEN', prefix .. other, 'sealed')
  if size == 0 then
    redis.call('SREM', index, other)
  else
    count, bytes = count + 1, bytes + size
    if owner ~= '' and redis.call('HGET', prefix .. other, 'owner') == owner then
      own_count, own_bytes = own_count + 1, own_bytes + size
    end
  end
end
if owner ~= '' and (own_count * shares > max_count or own_bytes * shares > max_bytes) then
  return 2
end
if count > max_count or bytes > max_bytes then
  return 1
end
redis.call('HSET', prefix .. id, 'data', data, 'sealed', sealed, 'owner', owner)
redis.call('PEXPIRE', prefix .. id, retention_ms)
redis.call('SADD', index, id)
return 0
