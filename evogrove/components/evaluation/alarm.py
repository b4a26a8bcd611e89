"""The size of drift that needs attention. Reading it loads no library."""

ALARM = 0.1
