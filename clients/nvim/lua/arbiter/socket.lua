-- Where the daemon listens. Every client derives the same path.
local M = {}

local LONGEST = 100

local function setting(name)
  local value = vim.env[name]
  return value and value ~= "" and vim.fs.normalize(vim.fn.fnamemodify(value, ":p"), { expand_env = false })
end

local function home()
  return vim.fn.resolve(setting("ARBITER_HOME") or vim.fs.normalize("~/.arbiter"))
end

--- Whether systemd holds the socket for a stopped daemon, which any connection would start.
function M.dormant()
  return vim.uv.fs_stat(home() .. "/arbiterd.dormant") ~= nil
end

---@return string? path
---@return string? problem
function M.path()
  local path = setting("ARBITER_SOCKET") or home() .. "/arbiterd.sock"
  if #path <= LONGEST then
    return path
  end
  local folder = "/tmp/arbiter-" .. vim.uv.getuid()
  local status = vim.uv.fs_lstat(folder)
  if status and (status.uid ~= vim.uv.getuid() or status.mode % 64 ~= 0) then
    return nil, folder .. " is not private to you; remove it or set ARBITER_SOCKET."
  end
  return ("%s/%s.sock"):format(folder, vim.fn.sha256(path):sub(1, 24))
end

return M
