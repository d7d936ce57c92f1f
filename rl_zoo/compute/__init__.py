"""Ways to compute that know no algorithm: CPU kernels, CUDA graphs, devices, optimisers and torch.distributed."""
