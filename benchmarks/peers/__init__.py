"""The peers that install from PyPI or Debian. Each function gets one ready.

They are imported late, so that a run which leaves a peer out does not need it.
"""
