"""Turns a `.cleanrl_model` into one of our model files. Its formats are those of CleanRL's and Cleanba's scripts.

`reading` takes the file as data, `flax_ppo` and `torch_scripts` translate its weights and settings, and `converting`
chooses between them and writes the result.
"""
