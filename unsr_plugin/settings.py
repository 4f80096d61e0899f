"""A host's untyped settings, checked once. The default values live in `configs/`."""

from __future__ import annotations

from typing import Any, ClassVar, Dict, Literal, Mapping, Optional, Tuple

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from typing_extensions import Annotated, Self

from unsr_plugin import parts
from unsr_plugin.config import map_of
from unsr_plugin.errors import UnsrError

OUR_MIXERS = ("unsr_mixer", "qmix", "vdn")

Share = Annotated[float, Field(ge=0, le=1)]


class _Checked(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        """Take this class's keys from a config, which may hold others."""
        try:
            return cls.model_validate(dict(config))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise UnsrError(str(first["ctx"]["error"])) from None
            key = first["loc"][0]
            if first["type"] == "missing":
                raise UnsrError(f"The setting {key} is missing: add it to the config.") from None
            reason = first["msg"].replace("Input should", "it must")
            raise UnsrError(f"{key}={first['input']!r} is not valid: {reason}.") from None


class AgentSettings(_Checked):
    encoder: Literal["transformer", "gru"]
    head: str
    head_args: Dict[str, Any]
    mixer_query: Literal["z", "obs", "memory", "entities"]
    rnn_hidden_dim: PositiveInt
    token_dim: PositiveInt
    attention_heads: PositiveInt
    mlp_dim: PositiveInt
    blocks: PositiveInt
    unit_state_dim: PositiveInt
    obs_last_action: bool
    obs_agent_id: bool
    mask_unseen: bool
    attention_backend: Literal["auto", "dense"]

    @pydantic.model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.token_dim % self.attention_heads:
            raise ValueError(
                f"attention_heads={self.attention_heads} does not divide "
                f"token_dim={self.token_dim}: change one of them."
            )
        return self


class LearnerSettings(AgentSettings):
    mixer: str
    mixer_args: Dict[str, Any]
    mixer_heads: PositiveInt
    mixing_embed_dim: PositiveInt
    hypernet_embed: PositiveInt
    mixer_state_value: bool

    optimizer: Literal["adam", "rmsprop"]
    lr: PositiveFloat
    optim_alpha: Share
    optim_eps: PositiveFloat
    grad_norm_clip: PositiveFloat
    gamma: Share
    td_lambda: Share
    double_q: bool
    advantage_learning: Annotated[float, Field(ge=0, lt=1)]
    batch_size_run: PositiveInt
    minibatches: PositiveInt
    target_update_interval: PositiveInt
    average_weights: bool
    learner_log_interval: PositiveInt
    init_from: str


class Settings(LearnerSettings):
    """All that a run reads."""

    FREE_FORM: ClassVar[Tuple[str, ...]] = ("head_args", "mixer_args")

    name: str
    mac: Literal["unsr_agent"]
    learner: Literal["unsr_learner"]
    env: str
    env_args: Dict[str, Any]
    layout: Optional[Dict[str, Any]] = None
    seed: Optional[Annotated[int, Field(ge=0, lt=2**31)]] = None
    use_cuda: bool

    runner: Literal["parallel", "episode"]
    batch_size: PositiveInt
    buffer_size: PositiveInt
    use_per: bool
    action_selector: Literal["epsilon_greedy"]
    epsilon_start: Share
    epsilon_finish: Share
    epsilon_anneal_time: PositiveInt
    test_noise: Share

    t_max: NonNegativeInt
    test_nepisode: PositiveInt
    test_interval: PositiveInt
    log_interval: PositiveInt
    runner_log_interval: PositiveInt

    use_tensorboard: bool
    local_results_path: str
    save_model: bool
    save_model_interval: PositiveInt
    checkpoint_path: str
    load_step: NonNegativeInt
    evaluate: bool
    save_replay: bool

    @pydantic.model_validator(mode="after")
    def _agree(self) -> Self:
        for small, large in [
            ("batch_size", "buffer_size"),
            ("batch_size_run", "buffer_size"),
            ("minibatches", "batch_size"),
            ("epsilon_finish", "epsilon_start"),
        ]:
            if getattr(self, small) > getattr(self, large):
                raise ValueError(
                    f"{small}={getattr(self, small)} is larger than "
                    f"{large}={getattr(self, large)}: lower the first or raise the second."
                )
        if self.runner == "episode" and self.batch_size_run != 1:
            raise ValueError("runner=episode plays one env at a time: add batch_size_run=1.")
        if self.head_args and not parts.is_users(self.head):
            raise ValueError(f"head={self.head} takes no head_args: leave them out.")
        if self.mixer_args and self.mixer in OUR_MIXERS:
            raise ValueError(f"mixer={self.mixer} takes no mixer_args: leave them out.")
        if self.use_per:
            raise ValueError("unsr_learner has no prioritised replay: set use_per=False.")
        if (self.evaluate or self.save_replay) and not self.checkpoint_path:
            raise ValueError("evaluate and save_replay play a saved policy: set checkpoint_path.")
        return self

    @property
    def map_name(self) -> str:
        return map_of(dict(self))

    def without_effect(self) -> dict[str, str]:
        """The keys that these settings make idle, a host's among them, each with the reason."""
        gru = self.encoder == "gru"
        transformer = "head token_dim attention_heads mlp_dim blocks unit_state_dim"
        attention = "mixer_query mixer_heads mixer_state_value"
        rules = [
            (
                True,
                "with unsr_learner",
                "agent critic_lr run test_greedy hidden_dim add_value_last_step",
            ),
            (not gru, "unless encoder=gru", "rnn_hidden_dim"),
            (gru, "with encoder=gru", f"{transformer} mask_unseen attention_backend"),
            (self.head == "updet", "with head=updet", "unit_state_dim"),
            (self.mixer in ("qmix", "vdn"), f"with mixer={self.mixer}", attention),
            (self.mixer == "vdn", "with mixer=vdn", "mixing_embed_dim hypernet_embed"),
            (self.optimizer != "rmsprop", "unless optimizer=rmsprop", "optim_alpha optim_eps"),
            (not self.checkpoint_path, "without checkpoint_path", "load_step"),
            (True, "since the env takes the run's seed", "env_args.seed"),
        ]
        return {key: reason for idle, reason, keys in rules if idle for key in keys.split()}
