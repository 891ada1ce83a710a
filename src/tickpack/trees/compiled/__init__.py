"""What the compiled loops are built on."""
