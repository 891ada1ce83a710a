"""What the vliw tests share."""
