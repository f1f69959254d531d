-- Arguments: METHOD PATH BODY FIRST COUNT SPREAD PAUSE.
-- In the path and body, @N@ is the request's number from FIRST, @H@ is half of it, and @S@ and @HS@
-- are those modulo SPREAD. A GET picks among COUNT numbers at random; other methods take each once,
-- and stop after COUNT unless that is 0. No request leaves in the first PAUSE seconds.
local method, path, body, first, count, spread, pause
local sent, answered = -1, 0

local function count_reply(status, _, text)
  if status >= 300 then
    io.stderr:write(status, " ", text, "\n")
    os.exit(1)
  end
  if text:find("^{") then answered = answered + 1 end
  if answered == count then os.exit(0) end
end

local function hold_first_requests()
  return sent < 1 and 1000 * pause or 0
end

function init(args)
  method, path, body = args[1], args[2], args[3]
  first, count, spread = tonumber(args[4]), tonumber(args[5]), tonumber(args[6])
  pause = tonumber(args[7])
  if pause > 0 then delay = hold_first_requests end
  if method ~= "GET" and count > 0 then response = count_reply end
end

function request()
  -- wrk asks for one request that it never sends.
  local number = first + math.max(sent, 0)
  sent = sent + 1
  if method == "GET" then
    number = first + math.random(count) - 1
  elseif count > 0 and sent > count then
    return wrk.format("GET", "/healthz")
  end
  local half = math.floor(number / 2)
  local values = { N = number, S = number % spread, H = half, HS = half % spread }
  local filled = body ~= "" and body:gsub("@(%u+)@", values) or nil
  return wrk.format(method, (path:gsub("@(%u+)@", values)), nil, filled)
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "errors": %d}\n',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
