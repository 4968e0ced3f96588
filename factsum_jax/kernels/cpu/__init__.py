"""Private. These kernels and backends are for CPUs."""
