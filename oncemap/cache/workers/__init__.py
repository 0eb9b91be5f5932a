"""Where calls run. A lane is one worker as the scheduler sees it: it takes a unit of calls and gives a Future.

lanes.py      which lanes a map gets
local.py      this thread, or other threads; ``loop.py`` runs async functions for any lane
processes.py  a loky process, spawned or forked     \\  both send what ``shipping.py`` packs,
foreign.py    a slot on the user's own Executor     /  and run ``worker.py`` at the far end
"""
