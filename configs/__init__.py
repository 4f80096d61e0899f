"""Default values, installed as `unsr_plugin.configs`."""
