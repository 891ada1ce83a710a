"""The second back end: the loop nest as machine code for this CPU, through LLVM. docs/vliw-native.md describes it."""
