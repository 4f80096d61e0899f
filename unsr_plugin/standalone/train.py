"""`unsr train`: checks a config, builds the parts and runs the loop as a sacred experiment."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, Mapping

from sacred import Experiment

from unsr_plugin.config import record_folder
from unsr_plugin.envs import probe
from unsr_plugin.errors import UnsrError
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.resolving import new_seed
from unsr_plugin.running import resources
from unsr_plugin.running.keeper import Keeper, checkpoint_to_resume, rehearse
from unsr_plugin.running.supervisor import supervised, unique_token
from unsr_plugin.running.workers import seed_everything
from unsr_plugin.settings import Settings
from unsr_plugin.standalone.display import Display
from unsr_plugin.standalone.loop import Loop
from unsr_plugin.standalone.replay import Replay
from unsr_plugin.standalone.runner import Runner, start_envs
from unsr_plugin.tracking import provenance
from unsr_plugin.tracking.recorder import Recorder, observe, tensorboard_writer

log = logging.getLogger("unsr")


class Training:
    """Making one checks all that can be checked; nothing is written until `run`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        settings = Settings.read(config)
        if settings.evaluate or settings.save_replay:
            raise UnsrError(
                f"To play a saved policy, run: unsr evaluate {settings.checkpoint_path}"
            )
        self.saved = checkpoint_to_resume(settings, exact=True)
        self.config = dict(config)
        if settings.seed is None:
            self.config["seed"] = self.saved.config["seed"] if self.saved else new_seed()
        self.settings = Settings.read(self.config)
        self.env = probe.build_env(config)
        self.facts = probe.probe(self.env, config)
        size = resources.replay_bytes(self.facts.info, settings.buffer_size, host=False)
        self.replay_note = resources.check_replay(size, settings.buffer_size)
        rehearse(self.config, self.facts.layout, self.saved)
        if settings.use_tensorboard:
            tensorboard_writer()
        self.device = resources.choose_device(settings.use_cuda)

    def run(self) -> Any:
        """Train, and return sacred's finished run."""
        settings = self.settings
        experiment = Experiment("unsr", save_git_info=False, base_dir=Path(__file__).parent)
        experiment.logger = logging.getLogger("sacred")
        experiment.add_config(self.config)
        observe(experiment, record_folder(self.config))

        @experiment.main
        def main(_run: Any) -> None:
            recorder = Recorder(_run)
            with recorder.capturing():
                self._train(recorder, display)

        with Display(settings.t_max) as display:
            return experiment.run(config_updates={"seed": settings.seed})

    def _train(self, recorder: Recorder, display: Display) -> None:
        settings = self.settings
        folder = Path(settings.local_results_path, "models", unique_token(settings.name))
        recorder.describe(
            self.facts.game_build, provenance.code_digest(self.config), folder, str(self.device)
        )
        if settings.use_tensorboard:
            recorder.use_tensorboard(Path(settings.local_results_path, "tb_logs", folder.name))
        log.info(self.replay_note)
        log.info("Training %s on %s, on %s.", settings.name, settings.map_name, self.device)
        try:
            with supervised() as supervisor:
                envs = start_envs(
                    self.env,
                    self.facts.layout,
                    self.config,
                    settings.batch_size_run,
                    supervisor.workers,
                )
                seed_everything(self.config["seed"])
                controller = Controller(self.facts.layout, settings)
                learner = Learner(controller, recorder, self.config)
                if self.device.type == "cuda":
                    learner.cuda()
                replay = Replay(settings.buffer_size)
                keeper = Keeper(folder, settings, learner, replay, recorder)
                if self.saved:
                    keeper.resume(self.saved)
                supervisor.keeper = keeper
                runner = Runner(envs, controller, self.facts.info["episode_limit"])
                Loop(runner, replay, keeper, recorder, display, supervisor.brake, self.device).run()
                envs.close()
        finally:
            log.info("Record: %s", recorder.folder)
