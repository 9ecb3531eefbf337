"""The trainer and the runtimes serve every task."""
