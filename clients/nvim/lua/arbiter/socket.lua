-- Finds the daemon's socket, by the same rules as `arbiter_protocol/paths.py`.
local M = {}

local LONGEST_PATH_BYTES = 100

local function path_from_env(name)
  local value = vim.env[name]
  return value and value ~= "" and vim.fs.normalize(vim.fn.fnamemodify(value, ":p"), { expand_env = false })
end

local function home()
  return vim.fn.resolve(path_from_env("ARBITER_HOME") or vim.fs.normalize("~/.arbiter"))
end

--- Return whether systemd holds the socket for a stopped daemon, which any connection would start.
function M.dormant()
  return vim.uv.fs_stat(home() .. "/arbiterd.dormant") ~= nil
end

---@return string? path
---@return string? problem
function M.path()
  local path = path_from_env("ARBITER_SOCKET") or home() .. "/arbiterd.sock"
  if #path <= LONGEST_PATH_BYTES then
    return path
  end
  local folder = "/tmp/arbiter-" .. vim.uv.getuid()
  local status = vim.uv.fs_lstat(folder)
  local is_open_to_others = status and status.mode % 64 ~= 0 -- The lowest six bits are for the group and others.
  if status and (status.uid ~= vim.uv.getuid() or is_open_to_others) then
    return nil, folder .. " is not private to you; remove it or set ARBITER_SOCKET."
  end
  return ("%s/%s.sock"):format(folder, vim.fn.sha256(path):sub(1, 24))
end

return M
