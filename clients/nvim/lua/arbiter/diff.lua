-- Shows what a conversation has changed, in a buffer.
local M = {}

local function buffer_of(id)
  local name = "arbiter-diff://" .. id
  local buffer = vim.iter(vim.api.nvim_list_bufs()):find(function(each)
    return vim.api.nvim_buf_get_name(each) == name
  end)
  if not buffer then
    buffer = vim.api.nvim_create_buf(false, true)
    vim.api.nvim_buf_set_name(buffer, name)
    vim.b[buffer].arbiter_diff = id
    vim.bo[buffer].bufhidden = "wipe"
    vim.bo[buffer].modeline = false
    vim.bo[buffer].undolevels = -1
    vim.bo[buffer].filetype = "diff"
    vim.bo[buffer].includeexpr = "substitute(v:fname, '^[ab]/', '', '')"
  end
  return buffer
end

--- Notes and left-out files come first, as comments, so the buffer is still a patch that git takes.
local function lines_of(diff)
  local lines = {}
  local function remark(text)
    table.insert(lines, "# " .. text:gsub("%c", " "))
  end
  vim.iter(diff.notes):each(remark)
  for _, file in ipairs(diff.left_out) do
    remark(("%s is left out: %s."):format(file.path, file.reason))
  end
  for _, file in ipairs(diff.files) do
    if file.note ~= "" then
      remark(("%s: %s"):format(file.path, file.note))
    end
  end
  if diff.patch == "" then
    return lines[1] and lines or { "# No file has changed." }
  end
  return vim.list_extend(lines, vim.split(diff.patch:sub(1, -2), "\n", { plain = true }))
end

--- Show a diff in a tab of its own, or in the window that already has it.
function M.show(id, diff)
  local buffer = buffer_of(id)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines_of(diff))
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].path = vim.fn.escape(diff.root, " ,\\")
  local window = vim.fn.win_findbuf(buffer)[1]
  if window then
    return vim.api.nvim_set_current_win(window)
  end
  vim.cmd("tab sbuffer " .. buffer)
end

return M
