-- Runs and completes the `:Arbiter` command.
local diff = require("arbiter.diff")
local files = require("arbiter.files")
local render = require("arbiter.render")
local rpc = require("arbiter.rpc")
local View = require("arbiter.view")

local M = {}

local PAGE_ENTRIES, LISTED_CONVERSATIONS = 200, 1000
local SKILLS_TIMEOUT_MS = 2000

local views = {}
local last_used

local function show_error(message)
  vim.notify("Arbiter: " .. message, vim.log.levels.ERROR)
end

local function call(method, params, done)
  rpc.call(method, params, function(problem, result)
    if problem then
      show_error(problem)
    elseif done then
      done(result)
    end
  end)
end

local function attach(id)
  rpc.call("conversation.attach", { conversation_id = id, tail = PAGE_ENTRIES }, function(problem)
    if problem and rpc.connected then
      show_error(problem)
    end
  end)
end

function rpc.on_connection_change()
  for id, view in pairs(views) do
    if rpc.connected then
      attach(id)
    end
    view:draw_soon()
  end
end

function rpc.on_event(event)
  local view = views[event.conversation_id]
  if not view then
    return
  end
  view:on_event(event)
  if event.type == "snapshot" or (event.type == "entry" and event.entry.role == "tool") then
    files.reload(event.entry and event.entry.path)
  elseif event.type == "approval" and vim.fn.bufwinid(view.buffer) == -1 then
    vim.notify(("Arbiter: an approval waits; see :Arbiter open %d"):format(view.id), vim.log.levels.WARN)
  elseif event.type == "turn_finished" and vim.fn.bufwinid(view.buffer) ~= -1 then
    rpc.call("conversation.seen", { conversation_id = view.id }, function() end)
  end
end

local function follow(conversation)
  local id = conversation.id
  if not views[id] then
    views[id] = View.new(id)
    vim.api.nvim_create_autocmd("BufUnload", {
      buffer = views[id].buffer,
      once = true,
      callback = function(unloaded)
        views[id] = nil
        if rpc.connected then
          rpc.call("conversation.detach", { conversation_id = id }, function() end)
        end
        vim.schedule(function()
          pcall(vim.api.nvim_buf_delete, unloaded.buf, { force = true }) -- This frees the buffer's name.
        end)
      end,
    })
    attach(id)
  end
  last_used = id
  views[id]:reveal()
  if conversation.unseen then
    call("conversation.seen", { conversation_id = id })
  end
  return views[id]
end

--- Return the view of this buffer's conversation, or else the one last opened.
local function current()
  return views[vim.b.arbiter_conversation or vim.b.arbiter_diff or last_used]
end

local function on_current(action)
  return function(text)
    if current() and current().state then
      return action(current(), text ~= "" and text or nil)
    end
    show_error("no conversation is open; use :Arbiter open.")
  end
end

local function selection(command)
  if command.range == 0 then
    return ""
  end
  local code = table.concat(vim.api.nvim_buf_get_lines(0, command.line1 - 1, command.line2, false), "\n")
  local name = vim.api.nvim_buf_get_name(0)
  local place = ("%s:%d-%d"):format(name == "" and "[No Name]" or name, command.line1, command.line2)
  return "\n\n" .. place .. "\n" .. render.fenced(code, vim.bo.filetype)
end

local function sender(mode)
  return function(text, command)
    local quoted, view = selection(command), current()
    local function send(typed)
      local function to(conversation)
        local key = vim.fn.sha256(vim.uv.os_getpid() .. ":" .. vim.uv.hrtime())
        local params = { conversation_id = follow(conversation).id, text = vim.trim(typed .. quoted) }
        call("turn.send", vim.tbl_extend("error", params, { key = key, mode = mode }))
      end
      if not typed or typed .. quoted == "" then
        return
      elseif view then
        return to(view)
      end
      call("conversation.create", { cwd = vim.fn.getcwd() }, to)
    end
    if text == "" then
      return vim.ui.input({ prompt = "Arbiter: " }, send)
    end
    send(text)
  end
end

--- Make an action that answers an approval, but only one that is drawn in a window, where the user can read it.
--- `fields` is given the command's text, and returns the rest of the answer.
local function answerer(decision, fields)
  return on_current(function(view, text)
    local approval = view.shown_approval
    if not approval then
      return show_error("no approval is waiting.")
    elseif view:just_answered_elsewhere() or vim.fn.bufwinid(view.buffer) == -1 then
      view:reveal()
      return vim.notify("Arbiter: read the approval, then answer again.", vim.log.levels.WARN)
    end
    view.answered_id = approval.id
    call("approval.answer", vim.tbl_extend("error", { approval_id = approval.id, decision = decision }, fields(text)))
  end)
end

local function with_reason(text)
  return { reason = text }
end

local actions = {
  send = sender("queue"),
  steer = sender("steer"),
  allow = answerer("allow", with_reason),
  deny = answerer("deny", with_reason),
  always = answerer("allow", function(rule)
    return { always = true, rule = rule }
  end),
  auto = answerer("allow", function(where)
    return { auto = where or "conversation" }
  end),
}

local function parse_id(text)
  return tonumber(text:match("^#?(%d+)$")) or show_error(text .. " is not a conversation's id.")
end

--- Show the diff and follow its conversation, so that what is sent from the diff's buffer goes there.
function actions.diff(text)
  local id = vim.b.arbiter_diff or (current() or {}).id
  if text ~= "" then
    id = parse_id(text)
  elseif not id then
    show_error("no conversation is open; use :Arbiter diff ID.")
  end
  if id then
    call("conversation.diff", { conversation_id = id }, function(found)
      diff.show(id, found)
      follow({ id = id })
    end)
  end
end

function actions.open(text)
  if text ~= "" then
    local id = parse_id(text)
    return id and call("conversation.get", { conversation_id = id }, follow)
  end
  call("conversation.list", { limit = LISTED_CONVERSATIONS }, function(page)
    vim.ui.select(vim.list_extend({ {} }, page.conversations), {
      prompt = "Conversation",
      format_item = function(each)
        return each.id and ("#%d %s"):format(each.id, render.title(each)) or "+ New conversation"
      end,
    }, function(picked)
      if picked and picked.id then
        follow(picked)
      elseif picked then
        actions.new("")
      end
    end)
  end)
end

local function with_inbox(use)
  call("inbox.list", {}, function(inbox)
    if not inbox.items[1] then
      return vim.notify("Arbiter: nothing needs you.")
    end
    use(inbox.items)
  end)
end

function actions.inbox()
  with_inbox(function(items)
    vim.ui.select(items, { prompt = "Inbox", format_item = render.inbox_item }, function(picked)
      return picked and follow(picked.conversation)
    end)
  end)
end

--- Open the inbox item after the current conversation's, or else the most urgent one.
function actions.next()
  with_inbox(function(items)
    local following = 1
    for at, item in ipairs(items) do
      if current() and item.conversation_id == current().id then
        following = at % #items + 1
      end
    end
    follow(items[following].conversation)
  end)
end

actions.choose = on_current(function(view, number)
  local asked = render.question(view.state)
  local choice = asked and asked.question.choices[tonumber(number)]
  if not choice then
    return show_error(asked and "give the number of a choice." or "no question is waiting.")
  end
  call("turn.send", { conversation_id = view.id, text = choice, agent = asked.agent, key = "choice for " .. asked.id })
end)

function actions.new(title)
  call("conversation.create", { cwd = vim.fn.getcwd(), title = title ~= "" and title or nil }, follow)
end

actions.cancel = on_current(function(view)
  call("turn.cancel", { conversation_id = view.id })
end)

actions.continue = on_current(function(view)
  call("turn.continue", { conversation_id = view.id })
end)

actions.permissions = on_current(function(view, permissions)
  if not permissions then
    return vim.notify("Arbiter: the permissions are " .. view.state.conversation.permissions .. ".")
  end
  call("conversation.update", { conversation_id = view.id, permissions = permissions })
end)

actions.accept = on_current(function(view, permissions)
  call("plan.accept", { conversation_id = view.id, permissions = permissions })
end)

actions.older = on_current(function(view)
  local first = view.state.entries[1]
  if not view.state.more then
    return vim.notify("Arbiter: there are no older messages.")
  end
  call("conversation.history", { conversation_id = view.id, before = first.id, limit = PAGE_ENTRIES }, function(page)
    if views[view.id] == view and view.state.entries[1].id == first.id then
      view:prepend(page)
    end
  end)
end)

--- Completion cannot be asynchronous, so this waits a moment for the daemon.
local function skill_names()
  local names, answered = {}, false
  rpc.call("skill.list", { conversation_id = current() and current().id }, function(problem, result)
    for _, skill in ipairs(problem and {} or result.skills) do
      if skill.runnable then
        table.insert(names, "/" .. skill.name)
      end
    end
    answered = true
  end)
  vim.wait(SKILLS_TIMEOUT_MS, function()
    return answered
  end, 10)
  return names
end

function M.complete(start, line)
  local names = line:match("Arbiter%s+%S*$") and vim.tbl_keys(actions) or {}
  if line:match("Arbiter%s+send%s+/%S*$") or line:match("Arbiter%s+steer%s+/%S*$") then
    names = skill_names()
  end
  table.sort(names)
  return vim.tbl_filter(function(name)
    return vim.startswith(name, start)
  end, names)
end

function M.run(command)
  local name, text = command.args:match("^(%S*)%s*(.*)$")
  if name == "" then
    name = command.range > 0 and "send" or "open"
  end
  local action = actions[name]
  if not action then
    return show_error(("there is no action %s. See :help :Arbiter."):format(name))
  end
  action(text, command)
end

return M
