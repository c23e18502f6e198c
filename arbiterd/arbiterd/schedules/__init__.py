"""Work that nobody is there to send: schedules and loops."""
