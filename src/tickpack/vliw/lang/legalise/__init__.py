"""Type legalisation: arithmetic on every element type, spelt in the machine's operations on 32-bit words."""
