# What every hook runs: sh gate.sh PYTHON HOST [FLAG]
#
# Given a FLAG, Python starts only if that file is raised beside the database, so a tool call with
# no mail costs one small shell. FLAG is "mail" for this session's own; bus/store/signals.py and
# Agent.flag in bus/mail/model.py are the other side.
python=$1 host=$2 flag=$3 head=

if [ -n "$flag" ]; then
    db=${BUS_DB:-"~/.bus/bus.db"}
    case $db in "~/"*) db=$HOME/${db#??} ;; esac
    flags=$db-signals/flags
    case $flag.$host in
        mail.claude) flag=claude.$CLAUDE_CODE_SESSION_ID.$CLAUDE_PID ;;
        mail.gemini) flag=gemini.$GEMINI_SESSION_ID.$PPID ;;
        mail.codex)
            # Only the event names the session, and to read its start takes a second process.
            set -- "$flags"/codex.*
            [ -e "$1" ] || exit 0
            head=$(dd bs=52 count=1 2>/dev/null) id=${head#'{"session_id":"'}
            case $id in
                *[!0-9a-f\"-]* | *[!\"] | "") flag=${1##*/} ;; # Not as expected, so Python reads it.
                *) flag=codex.${id%?}.None ;;
            esac
            ;;
    esac
    [ -e "$flags/$flag" ] || exit 0
fi

# -I keeps a project's own bus/ folder off the import path. Given -c, Python never exits with
# status 2, which would block the user's prompt.
export BUS_HOST_PID=$PPID
start='import gc, sys; gc.disable(); import bus.drain; bus.drain.main(*sys.argv[1:])'
exec "$python" -I -c "$start" "$host" "$head"
