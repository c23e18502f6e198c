"""The rows of the table. Each function marked `@group` yields some."""
