# What every hook runs: sh gate.sh PYTHON HOST [FLAG]
#
# Given a FLAG, Python starts only if that file is raised beside the database, so a tool call with
# no mail costs one small shell. FLAG is "mail" for this session's own; bus/store/signals.py and
# Agent.flag in bus/agents/model.py are the other side. `bus install` fills in the host's lines
# that name the session's flag. Without them, Python always starts.
python=$1 host=$2 flag=$3 head=

if [ -n "$flag" ]; then
    db=${BUS_DB:-"~/.bus/bus.db"}
    case $db in "~/"*) db=$HOME/${db#??} ;; esac
    flags=$db-signals/flags
    if [ "$flag" = mail ]; then
        flag=
        # @FLAG_SCRIPT@
    fi
    [ -z "$flag" ] || [ -e "$flags/$flag" ] || exit 0
fi

# -I keeps a project's own bus/ folder off the import path. Given -c, Python never exits with
# status 2, which would block the user's prompt.
export BUS_HOST_PID=$PPID
start='import gc, sys; gc.disable(); from bus.fast import deferred; deferred.start()
import bus.drain; bus.drain.main(*sys.argv[1:])'
exec "$python" -I -c "$start" "$host" "$head"
