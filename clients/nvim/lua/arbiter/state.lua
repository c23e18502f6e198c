-- Keeps a conversation's state, which is a snapshot with each later event applied. Unknown events change nothing.
local M = {}

local STREAM_BYTES = 8000 -- Only the end of a stream is ever shown.

local changes = {}

function changes.delta(state, event)
  state.partial = (state.partial or "") .. event.text
end

function changes.progress(state, event)
  local stream = vim.iter(state.streams):find(function(each)
    return each.kind == event.kind and each.agent == event.agent and each.call_id == event.call_id
  end)
  if not stream then
    stream = { kind = event.kind, agent = event.agent, call_id = event.call_id, text = "" }
    table.insert(state.streams, stream)
  end
  stream.text = (stream.text .. event.text):sub(-STREAM_BYTES)
end

function changes.entry(state, event)
  table.insert(state.entries, event.entry)
  if event.entry.role == "shell" then
    state.shell = nil
  end
  if event.entry.role == "assistant" or event.entry.role == "tool" then
    state.streams = vim.tbl_filter(function(stream)
      return stream.agent ~= event.entry.agent or stream.call_id ~= (event.entry.call_id or "")
    end, state.streams)
  end
  if event.entry.role == "assistant" and state.turn and state.turn.agent == event.entry.agent then
    state.partial = nil
  end
end

function changes.shell_started(state, event)
  state.shell = { command = event.command, output = "" }
end

function changes.shell_output(state, event)
  if state.shell then
    state.shell.output = (state.shell.output .. event.text):sub(-STREAM_BYTES)
  end
end

function changes.turn_started(state, event)
  state.turn = event
end

function changes.turn_finished(state, event)
  if state.turn and state.turn.turn_id == event.turn_id then
    state.turn, state.partial, state.activity, state.streams = nil, nil, nil, {}
  end
end

function changes.approval(state, event)
  table.insert(state.approvals, event.approval)
end

function changes.approval_settled(state, event)
  state.approvals = vim.tbl_filter(function(approval)
    return approval.id ~= event.approval_id
  end, state.approvals)
end

function changes.queue(state, event)
  state.queue = event.queue
end

function changes.queue_patch(state, event)
  local outdated = {}
  for _, turn_id in ipairs(event.removed) do
    outdated[turn_id] = true
  end
  for _, queued in ipairs(event.changed) do
    outdated[queued.turn_id] = true
  end
  state.queue = vim.tbl_filter(function(queued)
    return not outdated[queued.turn_id]
  end, state.queue)
  table.sort(vim.list_extend(state.queue, event.changed), function(a, b)
    return a.turn_id < b.turn_id
  end)
end

function changes.activity(state, event)
  state.activity = event.text
end

function changes.updated(state, event)
  state.conversation = event.conversation
end

function changes.storage(state, event)
  state.storage_error = event.error
end

function changes.purged(state)
  state.entries, state.more, state.activity = {}, false, "This conversation was purged."
end

--- A snapshot replaces the state, but entries from before it are kept if they join up with its own.
local function apply_snapshot(state, snapshot)
  snapshot.streams = snapshot.streams or {}
  local first = snapshot.entries[1]
  for at, entry in ipairs(state and state.entries or {}) do
    if first and entry.id == first.id then
      snapshot.entries = vim.list_extend(vim.list_slice(state.entries, 1, at - 1), snapshot.entries)
      snapshot.more = state.more
      break
    end
  end
  return snapshot
end

function M.apply(state, event)
  if event.type == "snapshot" then
    return apply_snapshot(state, event)
  end
  if state and changes[event.type] then
    changes[event.type](state, event)
  end
  return state
end

return M
