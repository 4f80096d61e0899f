"""What a run needs around its loop, whether that is a host's or ours."""
