"""What compiled kernels share: loading, compiling, and access to memory and to C functions."""
