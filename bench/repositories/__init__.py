"""The benchmarks of repository memory."""
