"""Plays an exported file as its metadata says, with nothing but onnxruntime, NumPy and Gymnasium."""

import json
import sys

import gymnasium as gym
import numpy as np
import onnxruntime


def play(path, env, episodes, seed=0):
    """Return the score of each episode. The env is seeded once, as `evaluate` seeds it."""
    session = onnxruntime.InferenceSession(path)
    stack = json.loads(session.get_modelmeta().custom_metadata_map["frame_stack"])
    shapes = {each.name: each.shape for each in session.get_inputs()}
    output_names = [each.name for each in session.get_outputs()]
    scores = []
    for episode in range(episodes):
        observation, info = env.reset(seed=None if episode else seed)
        state = np.zeros(shapes["state"][1:], np.float32) if "state" in shapes else None
        frames = []
        score, is_over = 0.0, False
        while not is_over:
            frames = [*frames, _named("obs", observation)][-stack["n"] :]
            given = frames[-1] | {"state": state, "n_frames": len(frames)}
            for name, axis in stack["axes"].items():
                blanks = [np.zeros_like(given[name])] * (stack["n"] - len(frames))
                given[name] = np.concatenate(blanks + [frame[name] for frame in frames], axis)
            if "action_mask" in shapes:
                given["action_mask"] = info["action_mask"].astype(bool)
            batches = session.run(None, {name: np.asarray(given[name])[None] for name in shapes})
            outputs = {name: batch[0] for name, batch in zip(output_names, batches, strict=True)}
            state = outputs.get("next_state")
            observation, reward, terminated, truncated, info = env.step(_nested("action", env.action_space, outputs))
            score += float(reward)
            is_over = terminated or truncated
        scores.append(score)
    return scores


def _named(name, observation):
    if isinstance(observation, dict):
        return {f"{name}.{key}": part for key, part in observation.items()}
    return {name: observation}


def _nested(name, space, outputs):
    if isinstance(space, gym.spaces.Dict):
        return {key: _nested(f"{name}.{key}", part, outputs) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_nested(f"{name}.{index}", part, outputs) for index, part in enumerate(space))
    return outputs[name]


if __name__ == "__main__":
    sys.modules.update(torch=None, stable_baselines3=None, rl_zoo=None)  # Importing any of them now fails.
    print(json.dumps(play(sys.argv[1], gym.make(sys.argv[2]), int(sys.argv[3]))))
