"""SMAC's layout and its game. Nothing here launches StarCraft II."""

from __future__ import annotations

import sys
from typing import Any, Mapping

from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.layout import EntityLayout, Kind, Targets, end_to_end


def is_smac(env: Any) -> bool:
    return hasattr(env, "get_obs_enemy_feats_size")


def check_map(env_args: Mapping[str, Any]) -> None:
    """Call once the env's class is imported: a host registers maps of its own."""
    maps = sys.modules.get("smac.env.starcraft2.maps.smac_maps")
    if maps and env_args.get("map_name") not in maps.get_smac_map_registry():
        raise unknown("map", env_args.get("map_name"), maps.get_smac_map_registry())


def smac_layout(
    info: Mapping[str, Any],
    move: int,
    enemies: tuple[int, int],
    allies: tuple[int, int],
    own: int,
    first_target: int = 6,
    healer_feature: int | None = None,
    state_width: int | None = None,
) -> EntityLayout:
    """`enemies` and `allies` are each a count and a width. `healer_feature` counts within own."""
    parts: list[tuple[str, Kind, int, int]] = [
        ("move", "self", 1, move),
        ("enemies", "other", *enemies),
        ("allies", "ally", *allies),
        ("own", "self", 1, own),
    ]
    segments = end_to_end(parts)
    healer_column = None if healer_feature is None else segments[-1].offset + healer_feature
    targets = Targets(first_target, "enemies", healer_column)
    return EntityLayout.of_env(info, segments, ("move", "own"), targets, state_width)


def layout(env: Any) -> EntityLayout:
    if env.obs_timestep_number:
        raise UnsrError(
            "The entity layout does not add up: with obs_timestep_number SMAC's observation is "
            "one value longer than its get_obs_size() says. Set env_args.obs_timestep_number=False."
        )
    own = env.get_obs_own_feats_size()
    # The own segment ends with the type bits. On these maps alone, the third marks a medivac.
    healer = own - env.unit_type_bits + 2 if env.map_type == "MMM" else None
    return smac_layout(
        env.get_env_info(),
        env.get_obs_move_feats_size(),
        env.get_obs_enemy_feats_size(),
        env.get_obs_ally_feats_size(),
        own,
        env.n_actions_no_attack,
        healer,
        None if env.obs_instead_of_state else 4 + env.shield_bits_ally + env.unit_type_bits,
    )


def game_build(env: Any) -> str:
    """The version of StarCraft II that this env would launch."""
    from pysc2 import run_configs

    try:
        version = run_configs.get(version=env.game_version).version
    except Exception as error:  # pysc2 raises a different type for each thing that is missing
        cause = " ".join(str(error).split()).rstrip(".")
        raise UnsrError(
            f"StarCraft II was not found ({cause}). Install it and the SMAC maps, as the host's "
            "install_sc2.sh does, and set SC2PATH to its folder."
        ) from None
    return f"{version.game_version} (build {version.build_version})" if version else "unknown"


def restarts(env: Any) -> int:
    """How often the env has had to launch its game anew."""
    return getattr(env, "force_restarts", 0)
