"""The layouts of SMAC, SMACv2 and SMAClite, however wrapped. Nothing here launches a game."""

from __future__ import annotations

import sys
from typing import Any, Mapping

import numpy as np

from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.layout import EntityLayout, Kind, Targets, end_to_end

MEDIVAC_BIT = 2  # of the type bits, which end the own segment; on maps with healers only


def _inner(env: Any, sign: str) -> Any:
    """The object, in a chain of wrappers, that has the attribute `sign` of its own."""
    while env is not None and sign not in vars(env):
        env = vars(env).get("env")
    return env


def starcraft(env: Any) -> Any:
    """SMAC's or SMACv2's StarCraft2Env, or None."""
    return _inner(env, "n_actions_no_attack")


def lite(env: Any) -> Any:
    """SMAClite's env, or None."""
    return _inner(env, "enemy_feat_size")


def check_map(env_args: Mapping[str, Any]) -> None:
    """Call once the env's class is imported: a host has maps of its own."""
    modules = [module for name, module in list(sys.modules.items()) if name.endswith(".smac_maps")]
    known = {name for module in modules for name in module.map_param_registry}
    if known and env_args.get("map_name") not in known:
        raise unknown("map", env_args.get("map_name"), known)


def smac_layout(
    info: Mapping[str, Any],
    move: int,
    enemies: tuple[int, int],
    allies: tuple[int, int],
    own: int,
    first_target: int = 6,
    healer_feature: int | None = None,
    state_width: int | None = None,
    timestep: bool = False,
) -> EntityLayout:
    """`enemies` and `allies` are each a count and a width. `healer_feature` counts within own."""
    parts: list[tuple[str, Kind, int, int]] = [
        ("move", "self", 1, move),
        ("enemies", "other", *enemies),
        ("allies", "ally", *allies),
        ("own", "self", 1, own),
        ("timestep", "self", 1, 1),
    ]
    segments = end_to_end(parts if timestep else parts[:-1])
    healer_column = None if healer_feature is None else segments[3].offset + healer_feature
    targets = Targets(first_target, "enemies", healer_column)
    return EntityLayout.of_env(info, segments, ("move", "own"), targets, state_width)


def starcraft_layout(game: Any, info: Mapping[str, Any]) -> EntityLayout:
    version_2 = hasattr(game, "capability_config")
    if game.obs_timestep_number and not version_2:
        raise UnsrError(
            "The entity layout does not add up: with obs_timestep_number SMAC's observation is "
            "one value longer than its get_obs_size() says. Set env_args.obs_timestep_number=False."
        )
    own = game.get_obs_own_feats_size()
    ally_state = (
        game.get_ally_num_attributes()
        if version_2
        else 4 + game.shield_bits_ally + game.unit_type_bits
    )
    return smac_layout(
        info,
        game.get_obs_move_feats_size(),
        game.get_obs_enemy_feats_size(),
        game.get_obs_ally_feats_size(),
        own,
        game.n_actions_no_attack,
        own - game.unit_type_bits + MEDIVAC_BIT if game.map_type in ("MMM", "terran_gen") else None,
        None if game.obs_instead_of_state else ally_state,
        game.obs_timestep_number,
    )


def lite_layout(game: Any, info: Mapping[str, Any]) -> EntityLayout:
    kinds, shields = game.map_info.num_unit_types, game.map_info.ally_has_shields
    return smac_layout(
        info,
        4,
        (game.n_enemies, game.enemy_feat_size),
        (game.n_agents - 1, game.ally_feat_size),
        1 + shields + kinds,
        healer_feature=1 + shields + MEDIVAC_BIT if game.map_info.name.startswith("MMM") else None,
        state_width=game.ally_state_feat_size,
    )


def game_build(game: Any) -> str:
    """The version of StarCraft II that this env would launch."""
    from pysc2 import run_configs

    try:
        version = run_configs.get(version=game.game_version).version
    except Exception as error:  # pysc2 raises a different type for each thing that is missing
        cause = " ".join(str(error).split()).rstrip(".")
        raise UnsrError(
            f"StarCraft II was not found ({cause}). Install it and the SMAC maps, as the host's "
            "install_sc2.sh does, and set SC2PATH to its folder."
        ) from None
    return (
        f"StarCraft II {version.game_version} (build {version.build_version})"
        if version
        else "unknown"
    )


def seed_teams(env: Any, seed: int) -> None:
    """SMACv2 draws teams and positions from generators that ignore its seed."""
    wrapper, seeds = _inner(env, "env_key_to_distribution_map"), np.random.SeedSequence(seed)
    pending = list(wrapper.env_key_to_distribution_map.values()) if wrapper else []
    while pending:
        distribution = pending.pop()
        if hasattr(distribution, "rng"):
            distribution.rng = np.random.default_rng(seeds.spawn(1)[0])
        pending += [part for part in vars(distribution).values() if hasattr(part, "generate")]
