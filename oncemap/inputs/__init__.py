"""The outside world: one way to name, find, stamp and digest a file, and to see which files a step uses.

names      paths and URLs as text, and fit to print
place      a file or folder: ``local`` or ``remote``; ``databases`` have a log and locks to mind
finding    the place for a name, and the data files there
stamps     digests that are known without reading, in this process and the next
input      what a step can learn of a place, then and now
watch      the inputs of a running step; ``spies`` see uses of files, and ``listeners`` and ``origins`` say whose
"""
