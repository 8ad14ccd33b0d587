# Runs the monitor in the given role. `bus install` fills in the path of Python.
python=@PYTHON_FOR_SH@

if [ -x "$python" ]; then
    exec "$python" -I -c 'import sys, bus.wake.monitor as m; m.main(sys.argv[1])' "$1"
fi

# The host wakes its model when a monitor exits, so with bus gone this one waits for the host.
while [ "$1" = monitor ] && kill -0 "$CLAUDE_PID" 2>/dev/null; do sleep 5; done
