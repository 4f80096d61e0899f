import pytest

from tests.support.processes import needs


@needs("tensorboard")
def test_tensorboard_gets_every_point(trainer):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    losses = trainer.run("use_tensorboard=True").metrics["loss_td"]
    (folder,) = trainer.folder.glob("results/tb_logs/*")
    events = EventAccumulator(str(folder)).Reload().Scalars("loss_td")
    assert [event.step for event in events] == losses["steps"]
    assert [event.value for event in events] == pytest.approx(losses["values"])
