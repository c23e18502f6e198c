-- A view is a buffer that follows one conversation.
local render = require("arbiter.render")
local rpc = require("arbiter.rpc")
local state = require("arbiter.state")

local REDRAW_MS, TYPING_MS = 30, 10000

local View = {}
View.__index = View

function View.new(id)
  local buffer = vim.api.nvim_create_buf(true, true)
  vim.api.nvim_buf_set_name(buffer, "arbiter://" .. id)
  vim.b[buffer].arbiter_conversation = id
  vim.bo[buffer].undolevels = -1
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].filetype = "markdown"
  -- The first `drawn_entries` entries fill the first `final_lines` lines. `tail` holds the lines after them.
  return setmetatable({ id = id, buffer = buffer, drawn_entries = 0, final_lines = 0, tail = { "" } }, View)
end

function View:on_event(event)
  self.state = state.apply(self.state, event)
  if event.type == "snapshot" or event.type == "purged" then
    self:invalidate()
  end
  self:draw_soon()
end

--- Make the next draw render every entry again, as is needed when one in the middle has changed.
function View:invalidate()
  self.drawn_entries, self.final_lines = 0, 0
  self.tail = vim.api.nvim_buf_get_lines(self.buffer, 0, -1, false)
end

function View:draw_soon()
  if not self.draw_pending then
    self.draw_pending = true
    vim.defer_fn(function()
      self.draw_pending = false
      if self.state and vim.api.nvim_buf_is_loaded(self.buffer) then
        self:draw()
      end
    end, REDRAW_MS)
  end
end

function View:fetch_whole(entry)
  entry.clipped = false
  rpc.call("conversation.entry", { conversation_id = self.id, entry_id = entry.id }, function(_, whole)
    if whole and vim.api.nvim_buf_is_loaded(self.buffer) then
      entry.text, entry.diff = whole.text, whole.diff
      self:invalidate()
      self:draw_soon()
    end
  end)
end

--- Put a page of older entries on top, leaving each window on the text that it showed.
function View:prepend(page)
  local lines = vim.iter(page.entries):map(render.entry):flatten():totable()
  self.state.entries, self.state.more = vim.list_extend(page.entries, self.state.entries), page.more
  self:write(0, 0, lines)
  self:invalidate()
  self:draw()
end

function View:write(from, to, lines)
  vim.bo[self.buffer].modifiable = true
  vim.api.nvim_buf_set_lines(self.buffer, from, to, false, lines)
  vim.bo[self.buffer].modifiable = false
end

--- Only lines that changed are written. A cursor on the last line follows the end.
function View:draw()
  local lines, entries = {}, self.state.entries
  for at = self.drawn_entries + 1, #entries do
    vim.list_extend(lines, render.entry(entries[at]))
    if entries[at].clipped and (entries[at].role ~= "tool" or entries[at].diff) then
      self:fetch_whole(entries[at])
    end
  end
  local finished, live = #lines, render.live(self.state, rpc.connected)
  vim.list_extend(lines, live)
  local same = 0
  while lines[same + 1] and lines[same + 1] == self.tail[same + 1] do
    same = same + 1
  end
  local following = vim.tbl_filter(function(window)
    return vim.api.nvim_win_get_cursor(window)[1] == vim.api.nvim_buf_line_count(self.buffer)
  end, vim.fn.win_findbuf(self.buffer))
  self:write(self.final_lines + same, -1, vim.list_slice(lines, same + 1))
  self.drawn_entries, self.final_lines, self.tail = #entries, self.final_lines + finished, live
  local before, approval = self.shown_approval, self.state.approvals[1]
  if before and before.id ~= (approval or {}).id and before.id ~= self.answered_id then
    self.answered_elsewhere_at = vim.uv.now()
  end
  self.shown_approval = approval
  vim.b[self.buffer].arbiter_title = self.state.conversation.title
  vim.b[self.buffer].arbiter_heading = render.title(self.state.conversation)
  for _, window in ipairs(following) do
    vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(self.buffer), 0 })
  end
end

--- Return whether an answer typed just now may be meant for an approval that someone else answered. It says so once.
function View:just_answered_elsewhere()
  local recently = self.answered_elsewhere_at and vim.uv.now() - self.answered_elsewhere_at < TYPING_MS
  self.answered_elsewhere_at = nil
  return recently
end

--- Open the buffer in a window at the side, unless this tab shows it. The cursor stays where it is.
function View:reveal()
  if vim.fn.bufwinid(self.buffer) ~= -1 then
    return
  end
  local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(each)
    return vim.b[vim.api.nvim_win_get_buf(each)].arbiter_conversation
  end) or vim.api.nvim_open_win(self.buffer, false, { split = "right", win = -1 })
  vim.api.nvim_win_set_buf(window, self.buffer)
  local options = vim.wo[window][0]
  options.wrap, options.linebreak, options.number, options.relativenumber = true, true, false, false
  options.winbar = "#%{b:arbiter_conversation} %{get(b:, 'arbiter_heading', '')}"
  vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(self.buffer), 0 })
end

return View
