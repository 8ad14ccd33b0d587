# What every hook runs: sh gate.sh PYTHON HOST [FLAG]
#
# Given a FLAG, Python starts only if that file is raised beside the database, so a tool call with
# no mail costs one small shell. FLAG is "mail" for this session's own; bus/store/signals.py and
# Agent.flag in bus/mail/model.py are the other side.
python=$1 host=$2 flag=$3

if [ -n "$flag" ]; then
    db=${BUS_DB:-"~/.bus/bus.db"}
    case $db in "~/"*) db=$HOME/${db#??} ;; esac
    case $flag.$host in
        mail.claude) flag=claude.$CLAUDE_CODE_SESSION_ID.$CLAUDE_PID ;;
    esac
    [ -e "$db-signals/flags/$flag" ] || exit 0
fi

# -I keeps a project's own bus/ folder off the import path. Status 2 would block the user's prompt.
"$python" -I -c 'import sys, bus.drain; bus.drain.main(sys.argv[1])' "$host" || exit 1
