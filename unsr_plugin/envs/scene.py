"""What a picture of an episode needs to know of an env."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from unsr_plugin.envs import smac
from unsr_plugin.layout import EntityLayout


@dataclass
class Scene:
    basic_actions: list[str] = field(default_factory=list)
    # For each agent and then each enemy, the state's columns for its health, x and y.
    units: list[tuple[int, int, int]] = field(default_factory=list)


def scene_of(env: Any, layout: EntityLayout) -> Scene:
    if hasattr(env, "scene"):
        return env.scene()
    if game := smac.starcraft(env):
        enemy_width = 3 + game.shield_bits_enemy + game.unit_type_bits
    elif game := smac.lite(env):
        enemy_width = game.enemy_state_feat_size
    else:
        return Scene()
    scene = Scene(["no-op", "stop", "north", "south", "east", "west"])
    if ally_width := layout.state_width_per_agent:
        border = layout.n_agents * ally_width
        scene.units += [
            (at, at + 2, at + 3) for at in range(0, border, ally_width)
        ]  # 1 is the cooldown
        starts = (border + enemy * enemy_width for enemy in range(game.n_enemies))
        scene.units += [(at, at + 1, at + 2) for at in starts]
    return scene
