"""Starts `client`, and halves the time that the protocol's library takes to load.

That library defines 350 models, of which a turn uses a dozen. Every turn waits for it.
"""

import gc

import pydantic


def main(*arguments: str) -> None:
    gc.disable()
    pydantic.BaseModel.model_config["defer_build"] = True
    from bus.hosts.acp import client

    gc.enable()
    client.main(*arguments)
