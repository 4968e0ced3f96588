"""Private. These attention kernels are for NVIDIA's GPUs."""
