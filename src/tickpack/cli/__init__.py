"""The `tickpack` command: parsing and printing only. Heavy imports stay inside the commands."""
