"""An electric van delivers parcels from a depot. docs/own-env.md takes this env from a first check to deployment."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

DEPOT = 0
Observation = dict[str, np.ndarray]


class Courier(gym.Env):
    """Each day brings new stops in a town of 1 by 1. The van should serve them all by a short route.

    An action is the place to drive to next: 0 for the depot, which charges the battery, or the number of a stop.
    The reward is 1 for a parcel, less the distance driven. The day ends when all parcels are delivered, or when the
    van has driven `shift` in all.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 2}

    def __init__(
        self, n_stops: int = 8, battery: float = 2.0, shift: float = 4.0, render_mode: str | None = None
    ) -> None:
        self.n_places = 1 + n_stops
        self.full_battery = battery  # As the distance that it lasts.
        self.shift = shift
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(self.n_places)
        self.observation_space = spaces.Dict(
            places=spaces.Box(-1, 1, (self.n_places, 2)),  # As seen from the van.
            waiting=spaces.MultiBinary(self.n_places),
            battery=spaces.Box(0, 1, (1,)),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)  # This seeds self.np_random, the only source of chance that a seed controls.
        self.places = self.np_random.random((self.n_places, 2))
        self.places[DEPOT] = 0.5
        self.waiting = np.arange(self.n_places) != DEPOT
        self.route = [DEPOT]
        self.battery = self.full_battery
        self.driven = 0.0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_masks()[action]:
            raise ValueError(f"the van cannot drive to {action} now")
        distance = float(self._distances_from(self.route[-1])[action])
        reward = float(self.waiting[action]) - distance
        self.route.append(int(action))
        self.waiting[action] = False
        self.driven += distance
        self.battery = self.full_battery if action == DEPOT else self.battery - distance

        all_delivered = not self.waiting.any()
        shift_is_over = self.driven >= self.shift
        info = {"cost": distance, "is_success": all_delivered}
        return self._observe(), reward, all_delivered, shift_is_over, info

    def action_masks(self) -> np.ndarray:
        """The van may drive to a stop that waits if it could still get home from there, and home unless it is there."""
        round_trips = self._distances_from(self.route[-1]) + self._distances_from(DEPOT)
        allowed = self.waiting & (round_trips <= self.battery)
        allowed[DEPOT] = self.route[-1] != DEPOT
        return allowed

    def render(self) -> np.ndarray:
        size = 320
        image = Image.new("RGB", (size, size), "white")
        draw = ImageDraw.Draw(image)
        points = [tuple(point) for point in (0.1 + 0.8 * self.places) * size]
        draw.line([points[place] for place in self.route], fill="steelblue", width=2)
        for point, is_waiting in zip(points, self.waiting, strict=True):
            draw.circle(point, 7, fill="darkorange" if is_waiting else "lightgray")
        draw.circle(points[DEPOT], 9, fill="black")
        draw.circle(points[self.route[-1]], 12, outline="steelblue", width=3)
        draw.rectangle((0, size - 8, size * self.battery / self.full_battery, size), fill="seagreen")
        return np.asarray(image)

    def _distances_from(self, place: int) -> np.ndarray:
        return np.linalg.norm(self.places - self.places[place], axis=1)

    def _observe(self) -> Observation:
        return {
            "places": (self.places - self.places[self.route[-1]]).astype(np.float32),
            "waiting": self.waiting.astype(np.int8),
            "battery": np.array([self.battery / self.full_battery], np.float32),
        }
