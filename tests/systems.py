"""What tests choose by the system that they run on."""

import os

FORK = "fork" if hasattr(os, "fork") else "spawn"  # the quickest kind of worker process
