"""From loops to machine code: the loop IR, its translation for LLVM, and the compiled kernels."""
