"""Many runs or ranks: on this machine, on a cluster, or under torchrun."""
