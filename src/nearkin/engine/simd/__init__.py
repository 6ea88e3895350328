"""Vector code for kernels. Instruction sets differ here and nowhere else."""
