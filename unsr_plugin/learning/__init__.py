"""The controller and the learner. They speak PyMARL's contract, and import no host."""
