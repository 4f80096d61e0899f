"""From a study file to figures: `unsr sweep`, `unsr report` and `unsr explain`."""
