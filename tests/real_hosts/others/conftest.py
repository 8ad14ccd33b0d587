import pytest


@pytest.fixture(params=["codex", "gemini"])
def agent(mixed, request):
    """An idle, unarmed session of each real host, named after it."""
    return mixed.session_of(request.param)
