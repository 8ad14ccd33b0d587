# Runs the session's resident process in the given role. `bus install` fills in the command.
exec @RESIDENT_FOR_SH@ claude "$1"
