"""Env ids, and the one factory that builds vector envs."""
