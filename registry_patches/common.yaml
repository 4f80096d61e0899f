# The edits that every PyMARL-style host needs. A host's own file adds to these.
#
# file:    one path or several.
# before, after, replace:  a line of the file, without its indentation. Every match is edited.
#          With none of the three, the lines go at the top.
# add:     the new lines, indented like the line that was matched.
# if_found: true for the fix of a fault that a fork may have fixed already.
edits:
  - file: src/controllers/__init__.py
    reason: Register the controller.
    after: REGISTRY = {}
    add: |
      from unsr_plugin.hosts import registry as unsr
      REGISTRY["unsr_agent"] = unsr.controller

  - file: src/learners/__init__.py
    reason: Register the learner.
    after: REGISTRY = {}
    add: |
      from unsr_plugin.hosts import registry as unsr
      REGISTRY["unsr_learner"] = unsr.learner

  - file: src/modules/mixers/__init__.py
    reason: Hosts have no registry of mixers. Ours, which holds unsr_mixer, becomes theirs.
    add: from unsr_plugin.models.mixers import REGISTRY

  - file: src/envs/__init__.py
    reason: Register our envs. The host's own come later, and win if a name is the same.
    after: REGISTRY = {}
    add: REGISTRY.update(unsr.envs())

  - file: src/envs/__init__.py
    reason: Used by the other edits to this file.
    add: from unsr_plugin.hosts import registry as unsr

  - file: src/main.py
    reason: Used by the other edits to this file.
    after: import yaml
    add: from unsr_plugin.hosts import launcher as unsr

  - file: src/main.py
    reason: Name a mistyped config, or a fault in its YAML, in one line.
    after: params = deepcopy(sys.argv)
    add: unsr.check_config_files(params, __file__)

  - file: src/main.py
    reason: >-
      Check the settings and the machine before anything starts, and add the observers: files that
      are written atomically, and their copy in MongoDB.
    replace: ex.run_commandline(params)
    add: unsr.launch(ex, params, config_dict, __file__)

  - file: [$RUN, $OTHER_RUNS]
    reason: Used by the other edits to this file.
    after: import torch as th
    add: from unsr_plugin.hosts import hooks as unsr

  - file: [$RUN, $OTHER_RUNS]
    reason: >-
      Log plain floats to sacred's metrics, end as INTERRUPTED on a signal and as FAILED when a
      worker dies, and leave no process behind.
    replace: run_sequential(args=args, logger=logger)
    add: unsr.supervise(run_sequential, args, logger, _run)

  - file: [$RUN, $OTHER_RUNS]
    reason: Give each env worker a seed of its own, and have it report its exceptions.
    replace: runner = r_REGISTRY[args.runner](args=args, logger=logger)
    add: runner = unsr.make_runner(r_REGISTRY[args.runner], args, logger)

  - file: $RUN
    reason: Resume the counters and the replay along with the weights.
    before: start_time = time.time()
    add: episode, last_test_T, last_log_T = unsr.begin(runner, buffer, learner, episode, last_test_T, last_log_T)

  - file: $RUN
    reason: Hold back a signal while the replay and the weights change.
    before: buffer.insert_episode_batch(episode_batch)
    add: unsr.before_update(episode_batch)

  - file: $RUN
    reason: Save atomically when a checkpoint is due, and act on a signal that was held back.
    before: n_test_runs = max(1, args.test_nepisode // runner.batch_size)
    add: unsr.after_update(runner.t_env, last_test_T, last_log_T)

  - file: [$RUN, $OTHER_RUNS]
    reason: The host's tensorboard_logger cannot be imported beside a current protobuf.
    replace: logger.setup_tb(tb_exp_direc)
    add: unsr.setup_tensorboard(logger, tb_exp_direc)
    if_found: true

  - file: [$RUN, $OTHER_RUNS]
    reason: Waiting a second for each of sacred's and pymongo's threads only delays the end.
    replace: "for t in threading.enumerate():"
    add: "for t in ():"
    if_found: true

  - file: [$RUN, $OTHER_RUNS]
    reason: It ends the process before sacred can save, and leaves every run RUNNING.
    replace: os._exit(os.EX_OK)
    if_found: true

  - file: src/main.py
    reason: From Python 3.14, sacred can be imported only after our package.
    before: from sacred import Experiment, SETTINGS
    add: import unsr_plugin
    if_found: true

  - file: src/main.py
    reason: PyYAML 6 needs a loader. Ours also reads 1e-3 as a number.
    replace: config_dict = yaml.load(f)
    add: config_dict = unsr.read_yaml(f.name)
    if_found: true

  - file: src/main.py
    reason: Python 3.10 dropped collections.Mapping.
    replace: "if isinstance(v, collections.Mapping):"
    add: "if isinstance(v, dict):"
    if_found: true
