-- Renders a conversation as lines of Markdown.
local M = {}

local MARKS = { complete = "✓", failed = "✗", interrupted = "■" }
local ONE_LINE_CHARS, STREAM_LINES, STREAM_BYTES = 100, 8, 8000

local function add(lines, text, prefix)
  for line in vim.gsplit(text, "\n", { plain = true }) do
    table.insert(lines, (prefix or "") .. line:gsub("\r$", ""))
  end
end

local function paragraph(lines, text, prefix)
  add(lines, text, prefix)
  table.insert(lines, "")
end

local function one_line(text)
  return vim.fn.strcharpart((text:sub(1, 4 * ONE_LINE_CHARS):gsub("[%s%z]+", " ")), 0, ONE_LINE_CHARS)
end

--- Put the text in a code fence that is longer than any run of backticks in it.
function M.fenced(text, language)
  local fence = "```"
  while text:find(fence, 1, true) do
    fence = fence .. fence
  end
  return ("%s%s\n"):format(fence, language) .. text:gsub("\n$", "") .. "\n" .. fence
end

--- Return a conversation's title, marked if its last turn was interrupted or failed.
function M.title(conversation)
  local status = conversation.last_status
  if conversation.state == "idle" and (status == "interrupted" or status == "failed") then
    return ("%s  %s %s"):format(conversation.title, MARKS[status], status)
  end
  return conversation.title
end

function M.inbox_item(item)
  local conversation, task = item.conversation, item.conversation.task
  local place = { vim.fs.basename(conversation.project), conversation.branch }
  if task and (task.file_count or 0) > 0 then
    table.insert(place, ("+%d -%d"):format(task.added, task.removed))
  end
  local title, where = one_line(conversation.title), one_line(table.concat(place, " "))
  return ("%-11s #%d %s (%s): %s"):format(item.kind, conversation.id, title, where, one_line(item.summary))
end

--- Return the reply that asks a question, if the conversation ends with one.
function M.question(state)
  local last = vim.iter(state.entries):rfind(function(entry)
    return entry.role ~= "notice"
  end)
  return not state.turn and last and last.role == "assistant" and last.question and last or nil
end

local function main_argument(call)
  local ok, given = pcall(vim.json.decode, call.arguments)
  given = ok and type(given) == "table" and given or {}
  local value = given.command or given.path or given.query or given.question or given.url
  return one_line(type(value) == "string" and value or call.arguments)
end

--- Return the last lines of what is still being written, without colour codes or overwritten progress bars.
local function last_lines(text)
  text = text:sub(-STREAM_BYTES):gsub("^[\128-\191]+", "") -- The cut may have split a UTF-8 character.
  text = text:gsub("\27%[[%d;]*[mK]", ""):gsub("\r+\n", "\n")
  local lines = vim.split(text, "\n", { plain = true, trimempty = true })
  local last = vim.list_slice(lines, math.max(1, #lines - STREAM_LINES + 1))
  return table.concat(vim.tbl_map(function(line)
    return (line:gsub("\r+$", ""):gsub("^.*\r", ""))
  end, last), "\n")
end

function M.entry(entry)
  local lines = {}
  local delegated = (entry.depth or 0) > 0
  if entry.role == "user" then
    paragraph(lines, delegated and "### Task for " .. entry.agent or "## You")
    paragraph(lines, entry.text)
    for _, file in ipairs(entry.attachments or {}) do
      paragraph(lines, "Attached: " .. file.name, "> ")
    end
  elseif entry.role == "assistant" then
    if (entry.reasoning or "") ~= "" then
      paragraph(lines, one_line(entry.reasoning), "> Thought: ")
    end
    if entry.text ~= "" then
      paragraph(lines, (delegated and "### " or "## ") .. entry.agent)
      paragraph(lines, entry.text)
    end
    if entry.status ~= "complete" then
      paragraph(lines, entry.status, "> ■ ")
    end
    for _, call in ipairs(entry.tool_calls or {}) do
      paragraph(lines, call.name .. " " .. main_argument(call), "> ▸ ")
    end
  elseif entry.role == "shell" then
    paragraph(lines, M.fenced(entry.text, "text"))
  elseif entry.role == "tool" then
    paragraph(lines, ("%s %s: %s"):format(MARKS[entry.status], entry.tool or "tool", one_line(entry.text)), "> ")
    if entry.diff then
      paragraph(lines, M.fenced(entry.diff, "diff"))
    end
  else
    paragraph(lines, entry.role == "summary" and "Earlier messages were summarised." or entry.text, "> ")
  end
  return lines
end

--- Render what follows the entries: the reply so far, approvals, the queue, and any errors.
function M.live(state, connected)
  local lines = {}
  for _, stream in ipairs(state.streams) do
    if stream.kind == "output" then
      paragraph(lines, M.fenced(last_lines(stream.text), "text"))
    else
      add(lines, ("> %s is %s…"):format(stream.agent, stream.kind == "reasoning" and "thinking" or "writing"))
      paragraph(lines, last_lines(stream.text), "> ")
    end
  end
  if state.turn and (state.partial or not (state.approvals[1] or state.streams[1])) then
    paragraph(lines, "## " .. state.turn.agent)
    paragraph(lines, state.partial or "…")
  end
  if state.shell then
    paragraph(lines, M.fenced(("!%s\n%s"):format(state.shell.command, last_lines(state.shell.output)), "text"))
  end
  for _, approval in ipairs(state.approvals) do
    paragraph(lines, ("## Approval %d: %s asks to use %s"):format(approval.id, approval.agent, approval.tool))
    paragraph(lines, approval.summary)
    paragraph(lines, M.fenced(approval.detail, approval.syntax))
    if approval.warning then
      paragraph(lines, "Warning: " .. approval.warning, "> ")
    end
    local always = approval.always and (", `:Arbiter always` (%s)"):format(approval.always) or ""
    paragraph(lines, ("`:Arbiter allow`%s or `:Arbiter deny [REASON]`"):format(always))
    if approval.auto then
      paragraph(lines, "Or `:Arbiter auto [project]`. " .. approval.auto)
    end
  end
  local last = state.entries[#state.entries]
  if state.conversation.permissions == "plan" and not state.turn and last and last.is_plan then
    paragraph(lines, "`:Arbiter accept` carries out this plan.", "> ")
  end
  local asked = M.question(state)
  if asked then
    local choose = asked.question.choices[1] and "`:Arbiter choose NUMBER` or " or ""
    paragraph(lines, choose .. "`:Arbiter send` answers this.", "> ")
  end
  for _, queued in ipairs(state.queue) do
    paragraph(lines, (queued.held and "Held until `:Arbiter continue`: " or "Queued: ") .. one_line(queued.text), "> ")
  end
  for _, notice in pairs({ state.activity, state.storage_error, not connected and "Reconnecting…" or nil }) do
    paragraph(lines, notice, "> ")
  end
  return lines
end

return M
