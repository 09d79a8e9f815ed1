"""Which recording is this, and where in it? From samples to matches against stored prints."""
