-- Stores a monitor, with a point and its changes, if its revision is still the one that was read. Answers 0 when
-- stored, 1 on a conflict, 2 when the farm has too many monitors and 3 when their owner has.
--
-- record    hash of rev, data and definition
-- points    the packed points, by their time
-- changes   the changes, by the time of the point at which they were found
-- due       the monitors, by when each needs a look
local record, points, changes, due, all, owned = unpack(KEYS)
local id, rev, data, definition, entry, most, most_owned, look_at, at, point, expired, most_points, most_changes = unpack(ARGV, 1, 13)

if (redis.call("HGET", record, "rev") or "0") ~= rev then return 1 end
if rev == "0" then
  if redis.call("ZCARD", all) >= tonumber(most) then return 2 end
  if owned ~= all and redis.call("ZCARD", owned) >= tonumber(most_owned) then return 3 end
  redis.call("ZADD", all, 0, entry)
  redis.call("ZADD", owned, 0, entry)
end
redis.call("HSET", record, "rev", tonumber(rev) + 1, "data", data)
if definition ~= "" then redis.call("HSET", record, "definition", definition) end
if look_at == "" then redis.call("ZREM", due, id) else redis.call("ZADD", due, look_at, id) end
if point == "" then return 0 end

redis.call("ZREMRANGEBYSCORE", points, at, at)
redis.call("ZADD", points, at, point)
for i = 14, #ARGV do redis.call("ZADD", changes, at, ARGV[i]) end
for key, kept in pairs({ [points] = most_points, [changes] = most_changes }) do
  redis.call("ZREMRANGEBYSCORE", key, "-inf", expired)
  redis.call("ZREMRANGEBYRANK", key, 0, -tonumber(kept) - 1)
end
return 0
