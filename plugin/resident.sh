# Runs the session's resident process in the given role. `bus install` fills in the path of Python.
exec @PYTHON_FOR_SH@ -I -c 'import sys, bus.resident as r; r.main(*sys.argv[1:])' claude "$1"
