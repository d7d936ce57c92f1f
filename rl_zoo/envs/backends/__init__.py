"""A backend steps many envs: in this process, in worker processes, in Atari's own threads, or in groups."""
