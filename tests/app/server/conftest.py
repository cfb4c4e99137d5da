import pytest

from tests.app.server.harness import Script, Served, offering


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def serve(script):
    servers = []

    def serve(offered=None, submit=script, **options):
        servers.append(Served(offered or offering(), submit, **options))
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


@pytest.fixture
def served(serve):
    return serve()
