"""simple/: a static index of wheels (PEP 503), beside a channel's platforms."""
