"""The engine "native": it generates machine code for each graph's kernels, through LLVM."""
