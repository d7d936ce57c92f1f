"""Starts runs in other processes: a pool on this machine, jobs on a cluster, or the ranks of torchrun."""
