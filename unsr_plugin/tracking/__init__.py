"""The record of a run: sacred's files, and their copy in MongoDB."""
