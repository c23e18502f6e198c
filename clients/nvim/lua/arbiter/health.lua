-- Runs `:checkhealth arbiter`, which never starts a daemon.
local M = {}

local function status(path)
  local pipe, received, problem = assert(vim.uv.new_pipe()), "", nil
  pipe:connect(path, function(refused)
    problem = refused
    if not refused then
      pipe:write('{"jsonrpc":"2.0","id":1,"method":"daemon.status"}\n')
      pipe:read_start(function(_, data)
        received = received .. (data or "")
      end)
    end
  end)
  vim.wait(5000, function()
    return problem ~= nil or received:find("\n") ~= nil
  end)
  pipe:close()
  local line = received:match("^(.-)\n")
  return line and vim.json.decode(line, { luanil = { object = true } }).result, problem or "no reply"
end

function M.check()
  vim.health.start("arbiter")
  if vim.fn.has("nvim-0.10") == 0 then
    return vim.health.error("Neovim 0.10 or newer is needed.")
  end
  if vim.fn.executable("arbiterctl") == 1 then
    vim.health.ok("arbiterctl is " .. vim.fn.exepath("arbiterctl"))
  else
    vim.health.warn("arbiterctl is not on PATH, so the plugin cannot start a daemon.", "Add its folder to PATH.")
  end
  local path, unsafe = require("arbiter.socket").path()
  if not path then
    return vim.health.error(unsafe)
  end
  local daemon, problem = status(path)
  if not daemon then
    local advice = ":Arbiter starts one. If one runs already, check that ARBITER_HOME is the same here."
    return vim.health.warn(("No daemon answers on %s (%s)."):format(path, problem), advice)
  end
  vim.health.ok(("arbiterd %s answers on %s"):format(daemon.version, path))
  if daemon.write_error then
    vim.health.error("The daemon cannot save: " .. daemon.write_error, "Run `arbiterctl doctor`.")
  end
end

return M
