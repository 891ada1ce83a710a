"""Give values that are too long for scratch a home in dead memory."""
