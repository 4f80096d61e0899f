"""The edits that `unsr install` makes, installed as `unsr_plugin.registry_patches`."""
