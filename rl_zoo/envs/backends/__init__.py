"""The ways to step many envs: in this process, in worker processes, in Atari's own threads, and in groups."""
