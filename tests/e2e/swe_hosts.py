"""Where the tests of SWE-bench and its agents find Docker's API."""

from contextlib import ExitStack, contextmanager

import outside
from cluster_parts import table
from clusters import BehindGateway, Gateway
from nodes import Node
from support import REPO
from swe_instance import BASE, run

WAYS = ["node", "gateway"]

_NO_WAY_OUT = '[docker]\nnetwork_rules = { "*" = false }'


@contextmanager
def serving(way):
    """Gives the environment for a client of a new node that has BASE."""
    with ExitStack() as stack:
        node, host = _alone(stack) if way == "node" else _behind_gateway(stack)
        with node.start().client() as client:
            client.images.import_(REPO / "build/images/demo-base.tar", BASE)
        yield outside.environment(DOCKER_HOST=host)


def containers(env):
    return run(["docker", "ps", "--all", "--quiet"], env).split()


def _alone(stack):
    node = Node(config=_NO_WAY_OUT)
    stack.callback(node.close)
    return node, node.endpoint


def _behind_gateway(stack):
    """Not a Cluster, whose gateways publish ports in a network namespace of their own."""
    BehindGateway.set_up(stack)
    node = BehindGateway()
    stack.callback(node.close)
    # One more gateway, since it is a gateway's [docker] table that counts.
    settings = {name: value for name, value in node.settings.items() if name != "link"}
    gateway = Gateway(node.home, table("cluster", settings) + _NO_WAY_OUT).start()
    stack.callback(gateway.terminate)
    return node, f"tcp://127.0.0.1:{gateway.port}/t/{node.token}"
