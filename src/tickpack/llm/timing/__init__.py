"""How long a step takes: roofline terms, times a correction that Extra Trees learn from measurements."""
