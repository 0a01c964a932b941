"""Salt changes the process's umask for a moment whenever it writes a file, so threads must take turns at that."""

import threading

LOCK = threading.Lock()
