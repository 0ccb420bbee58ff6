"""Shared stores for tests. The fixtures `directory_store`, `s3_store` and `store`, which is each in turn,
give an empty one, and `store.node()` starts a node on it."""

import json
import os
import secrets
from contextlib import suppress
from xml.etree import ElementTree

from seaweed import BUCKET
from support import SLOWDOWN


class Store:
    def __init__(self, new_node, settings, env=None):
        self._new_node = new_node
        self.settings = settings
        self.env = env or {}

    def node(self, *, patience=30, settings=None, config="", env=None, **options):
        """`settings` go under [store], and `config` is more tables. The rest is as for `new_node`."""
        settings = self.settings | {"patience": patience * SLOWDOWN} | (settings or {})
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        return self._new_node(
            config="\n".join(["[store]", *lines, config]), env=self.env | (env or {}), **options
        )


class DirectoryStore(Store):
    def __init__(self, new_node, path):
        super().__init__(new_node, {"url": str(path)})
        self.path = path

    def sizes(self, directory):
        """Of the objects under `directory`, by key."""
        found = {}
        for parent, _, names in os.walk(self.path / directory):
            for name in names:
                with suppress(FileNotFoundError):
                    found[os.path.relpath(f"{parent}/{name}", self.path)] = os.stat(
                        f"{parent}/{name}"
                    ).st_size
        return found

    def read(self, key):
        return (self.path / key).read_bytes()

    def write(self, key, contents):
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        (self.path / key).write_bytes(contents)


class S3Store(Store):
    def __init__(self, new_node, server):
        self.server = server
        self.prefix = f"tests/{secrets.token_hex(4)}/"
        # Whatever the caller has set must not lead to a real account.
        env = {name: "" for name in os.environ if name.startswith("AWS_")} | {
            "AWS_ACCESS_KEY_ID": server.key_id,
            "AWS_SECRET_ACCESS_KEY": server.secret,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "*",
        }
        super().__init__(new_node, {"url": f"s3://{BUCKET}/{self.prefix}", "endpoint": server.endpoint}, env)

    def sizes(self, directory):
        listing = self._request("GET", "", list_type="2", prefix=f"{self.prefix}{directory}/")
        items = ElementTree.fromstring(listing).findall("{*}Contents")
        return {
            item.findtext("{*}Key").removeprefix(self.prefix): int(item.findtext("{*}Size")) for item in items
        }

    def read(self, key):
        return self._request("GET", self.prefix + key)

    def write(self, key, contents):
        self._request("PUT", self.prefix + key, contents)

    def _request(self, *arguments, **query):
        status, body = self.server.request(*arguments, **query)
        assert status == 200, body
        return body
