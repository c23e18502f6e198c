-- Speaks JSON-RPC on the daemon's socket, with one message on each line, and reconnects by itself.
local socket = require("arbiter.socket")

local M = {
  connected = false,
  on_event = function(_) end, -- This is given the params of each `conversation.event`.
  on_connection_change = function() end, -- This is called when `connected` changes.
}

local CONNECT_TIMEOUT_MS, FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 30000, 50, 1000
-- These calls are sent again if the connection drops before their reply. The daemon knows a repeated send by its `key`.
local REPEATABLE = {
  ["conversation.entry"] = true,
  ["conversation.history"] = true,
  ["conversation.list"] = true,
  ["inbox.list"] = true,
  ["turn.send"] = true,
}
local STOPPING = -32008

local pipe, connect
local calls, last_id = {}, 0
local keeps_connecting, may_start_daemon, pause = false, false, FIRST_PAUSE_MS

local function write(id, method, params)
  params = next(params) and params or vim.empty_dict()
  pipe:write(vim.json.encode({ jsonrpc = "2.0", id = id, method = method, params = params }) .. "\n")
end

local function finish(id, problem, result)
  local call = calls[id]
  calls[id] = nil
  if call then
    call.done(problem, result)
  end
end

--- Fail the calls that wait for a reply, except those whose method is a key of `kept`.
local function fail_calls(problem, kept)
  for _, id in ipairs(vim.tbl_keys(calls)) do
    if not (kept and kept[calls[id].method]) then
      finish(id, problem)
    end
  end
end

local function receive(line)
  local message = vim.json.decode(line, { luanil = { object = true } })
  if message.method == "conversation.event" then
    M.on_event(message.params)
  elseif message.id then
    local stopping = message.error and message.error.code == STOPPING
    if not (stopping and calls[message.id] and REPEATABLE[calls[message.id].method]) then
      finish(message.id, message.error and message.error.message, message.result)
    end
  elseif message.error then
    fail_calls(message.error.message)
  end
end

local function retry()
  vim.defer_fn(connect, pause)
  pause = math.min(pause * 2, LONGEST_PAUSE_MS)
end

local function listen()
  local link, pieces = pipe, {}
  link:read_start(vim.schedule_wrap(function(_, data)
    if link:is_closing() then
      return
    elseif not data then
      link:close()
      M.connected = false
      fail_calls("The connection to the daemon was lost.", REPEATABLE)
      M.on_connection_change()
      return retry()
    end
    local lines = vim.split(data, "\n", { plain = true })
    local rest = table.remove(lines)
    if lines[1] then
      lines[1], pieces = table.concat(pieces) .. lines[1], {}
    end
    table.insert(pieces, rest)
    vim.iter(lines):each(receive)
  end))
end

local function on_connected()
  M.connected, may_start_daemon, pause = true, false, FIRST_PAUSE_MS
  listen()
  -- Turns sent from here take their PATH and provider keys from this environment.
  write(nil, "daemon.hello", { client = "neovim", environment = vim.fn.environ() })
  local waiting = vim.tbl_keys(calls)
  table.sort(waiting)
  M.on_connection_change()
  for _, id in ipairs(waiting) do
    write(id, calls[id].method, calls[id].params)
  end
end

local function start_daemon()
  may_start_daemon = false
  if vim.fn.executable("arbiterctl") == 0 then
    fail_calls("No daemon is running, and arbiterctl is not on PATH. See :checkhealth arbiter.")
    return retry()
  end
  -- With nothing to relay, `proxy` starts a daemon and ends.
  vim.system({ "arbiterctl", "proxy" }, { text = true }, vim.schedule_wrap(function(run)
    if run.code ~= 0 then
      fail_calls(vim.trim(run.stderr))
    end
    connect()
  end))
end

function connect()
  local path, problem = socket.path()
  if not path then
    keeps_connecting = false
    return fail_calls(problem)
  end
  if socket.dormant() and not may_start_daemon then
    return retry()
  end
  pipe = assert(vim.uv.new_pipe())
  pipe:connect(path, vim.schedule_wrap(function(refused)
    if not refused then
      return on_connected()
    end
    pipe:close()
    if may_start_daemon then
      return start_daemon()
    end
    retry()
  end))
end

--- Call a method, starting the daemon if none runs. `done` gets an error's message, or nil and the result.
function M.call(method, params, done)
  last_id = last_id + 1
  local id = last_id
  calls[id] = { method = method, params = params, done = done }
  if M.connected then
    return write(id, method, params)
  end
  may_start_daemon = true
  vim.defer_fn(function()
    if not M.connected then
      finish(id, "The daemon cannot be reached. See :checkhealth arbiter.")
    end
  end, CONNECT_TIMEOUT_MS)
  if not keeps_connecting then
    keeps_connecting = true
    connect()
  end
end

return M
