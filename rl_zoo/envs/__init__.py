"""This package finds envs by their ids and builds vector envs from them. `factory.make_env` is the way in."""
