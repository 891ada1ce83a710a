"""Follow words through memory."""
