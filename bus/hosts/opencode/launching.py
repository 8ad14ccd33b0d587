"""Starts OpenCode as a child."""

from bus.hosts.events import Launch
from bus.hosts.journal_meter import RelayedLaunching
from bus.hosts.opencode import ASKS, KEEPS, asked_in, is_variable, variables_in


class OpenCodeLaunching(RelayedLaunching):
    continues_with_a_prompt = False  # It takes --prompt only on its home screen.

    def command(self, launch: Launch) -> list[str]:
        kept = ",".join(dict.fromkeys(variables_in(launch.options, KEEPS)))
        variables = [f"{ASKS}={','.join(asks)}"] if (asks := asked_in(launch.options)) else []
        variables += [f"{KEEPS}=[{kept}]"] if kept else []
        words = [word for word in launch.options if not is_variable(word)]
        words += [f"--session={launch.session_id}"] if launch.session_id else []
        if launch.is_headless:
            words = ["run", "--format=json", f"--title={launch.name}", *words, launch.prompt]
        elif not launch.session_id:
            words += [f"--prompt={launch.prompt}"]
        return [*(["env", *variables] if variables else []), "opencode", *words]
