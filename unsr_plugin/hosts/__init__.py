"""The only code that knows a host: installing into one, and running inside it."""
