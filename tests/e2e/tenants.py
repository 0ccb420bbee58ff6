"""Projects for tests, each with a client that manages it."""

import tempfile
from contextlib import ExitStack, suppress

from libdsec import DSecContainerRunArgs, DSecError
from support import BUSYBOX
from tars import tar_of


def start(client, image=BUSYBOX, *, timeout=None, key=None, **fields):
    return client.run_container(DSecContainerRunArgs(image, **fields), timeout=timeout, key=key)


def is_refused(client):
    try:
        start(client, timeout=0.3).stop()
    except DSecError as error:
        return error.code == "overloaded"
    return False


def import_into(client, name, *members, **options):
    with tempfile.NamedTemporaryFile() as file:
        file.write(tar_of(*members))
        file.flush()
        return client.images.import_(file.name, name, **options)


def lending(registry):
    """A node's config, by which projects may reach a test's registry."""
    return f"[images]\nlent_registries = ['{registry.host}']"


class Tenants(ExitStack):
    """All lie under `top`, which may read BUSYBOX and goes at the end with all that it holds."""

    def __init__(self, node, top):
        super().__init__()
        self.node, self.top = node, top
        self.admin = self.enter_context(node.client())
        self.admin.projects.create(top)
        self.callback(self._remove)
        with suppress(DSecError):
            self.admin.images.share(BUSYBOX, top)

    def _remove(self):
        self.admin.projects.remove(self.top, force=True)

    def path(self, name):
        return f"{self.top}/{name}"

    def client(self, token, over="unix", **options):
        return self.enter_context(self.node.client(over, token=token.secret, **options))

    def add(self, name, **quota):
        """Makes the project, and gives its manager's client."""
        self.admin.projects.create(self.path(name), **quota)
        return self.client(self.admin.projects.create_token(self.path(name)))

    def narrowed(self, client, **options):
        return self.client(client.projects.create_token(**options))

    def member(self, manager, name, rights, **quota):
        """Adds a principal to the manager's project, and gives its client."""
        path = manager.whoami().project
        manager.projects.create_principal(path, name, **quota)
        manager.projects.grant(path, name, rights)
        return self.narrowed(manager, principal=name)
