#!/usr/bin/env python3
"""Django's command line. An installed kscheduler has it as `kscheduler manage`."""

import sys

from kscheduler_ui.common.startup import manage

if __name__ == "__main__":
    manage(sys.argv)
