"""Importers read what other tools, and their old versions, have saved.

A module's prefix names the tool: `zoo3_` is RL Baselines3 Zoo ("RL Zoo"), and `sb3_` is Stable-Baselines3 itself.

An importer of agents has two entries. One turns the tool's files into an `AgentDescription`, and is called by
`SavedAgent.read`. The other says how playing such an agent differs from playing ours, and is called by `load_agent`.
For RL Zoo, they are in `zoo3_agent.py` and `zoo3_playing.py`. A plain zip of SB3 is described by `sb3_agent.py`, and
is played like one of RL Zoo's, since RL Zoo builds its envs from SB3's parts.
"""
