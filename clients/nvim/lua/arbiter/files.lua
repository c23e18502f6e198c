-- Reloads the buffers of files that agents change.
local M = {}

--- Any tool may have changed any file; `path` is the one known to have changed. Unsaved work is left alone.
function M.reload(path)
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    local name = vim.api.nvim_buf_get_name(buffer)
    local real = vim.api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].buftype == "" and vim.uv.fs_realpath(name)
    local edited = real and path and real == vim.uv.fs_realpath(path)
    if edited and vim.bo[buffer].modified then
      vim.notify("Arbiter: an agent edited " .. name .. ", which has unsaved changes here.", vim.log.levels.WARN)
    elseif edited then
      vim.api.nvim_buf_call(buffer, function()
        vim.cmd("silent edit")
      end)
    elseif real and not vim.bo[buffer].modified and vim.o.autoread then
      vim.cmd("silent! checktime " .. buffer)
    end
  end
end

return M
