import pytest

from tests.workers.project import Project


@pytest.fixture
def project(home):
    made = Project(home)
    yield made
    made.close()
