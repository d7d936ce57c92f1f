"""Drives one day with the exported policy. It needs onnxruntime, but neither torch nor rl_zoo."""

import onnxruntime

from examples.courier import Courier

session = onnxruntime.InferenceSession("courier.onnx")
env = Courier()
observation, _ = env.reset(seed=1)
is_over = False
while not is_over:
    # The graph takes batches, so each input gets a leading axis of size 1.
    inputs = {f"obs.{key}": value[None] for key, value in observation.items()}
    inputs["action_mask"] = env.action_masks()[None]
    (actions,) = session.run(["action"], inputs)
    observation, _, terminated, truncated, _ = env.step(actions[0])
    is_over = terminated or truncated
print(f"Route {env.route}, {env.driven:.2f} long")
