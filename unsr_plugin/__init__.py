"""UNSR: unit-wise attentive state representation for cooperative multi-agent RL."""

__version__ = "0.1.0"
