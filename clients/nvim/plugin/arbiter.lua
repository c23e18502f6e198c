vim.api.nvim_create_user_command("Arbiter", function(command)
  require("arbiter").run(command)
end, {
  desc = "Talk to agents through the Arbiter daemon",
  nargs = "*",
  range = true,
  complete = function(start, line)
    return require("arbiter").complete(start, line)
  end,
})
