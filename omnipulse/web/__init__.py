"""A single-page application and a JSON API over a catalogue. Requires the ``web`` extra."""
