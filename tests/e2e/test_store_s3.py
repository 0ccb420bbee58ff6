"""What is particular to S3: keys, buckets, and a network between."""

import random
import subprocess
from contextlib import closing

import pytest

from cutting_proxy import CuttingProxy
from libdsec import DSecContainerRunArgs
from registry import Handler, Server
from support import BUILD, BUSYBOX, MIB, eventually, fails, sh, within
from tars import busybox_members, member

NO_KEY = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def images_on(node):
    with node.client(reconnect_timeout=0) as client:
        return client.images.list()


def is_unavailable(naming):
    return fails("store_unavailable", naming=naming, fault="platform")


def test_the_unit_tests_of_any_store_pass_on_a_real_server(s3_store):
    program = BUILD / "tests/store_test"
    if not program.exists():
        pytest.skip("this build has no unit tests")
    env = {"DSEC_TEST_BUCKET": s3_store.settings["url"], "DSEC_TEST_ENDPOINT": s3_store.server.endpoint}
    result = subprocess.run([program, "--gtest_filter=*/s3"], env=s3_store.env | env, capture_output=True)
    assert (result.returncode, result.stdout.count(b"[       OK ]")) == (0, 3), result


def test_a_wrong_bucket_or_key_is_named_at_once(s3_store):
    cases = [
        ("NoSuchBucket", {"settings": {"url": "s3://misspelled/prefix"}}),
        ("InvalidAccessKeyId", {"env": {"AWS_ACCESS_KEY_ID": "NOBODY"}}),
        ("SignatureDoesNotMatch", {"env": {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}}),
        ("there is no key in AWS_ACCESS_KEY_ID or [default] of", {"env": NO_KEY}),
    ]
    for naming, options in cases:
        node = s3_store.node(**options)
        with within(10), is_unavailable(naming) as caught:
            images_on(node)
        for secret in ("wrong-secret", s3_store.server.secret):
            assert secret not in caught.value.message + node.log


def test_amazons_files_are_read_and_a_renewed_key_is_used_at_once(s3_store, tmp_path):
    server, credentials, config = s3_store.server, tmp_path / "credentials", tmp_path / "config"
    config.write_text(f"[profile lab]\nendpoint_url = {s3_store.settings.pop('endpoint')}\n")
    credentials.write_text("[lab]\naws_access_key_id = EXPIRED\naws_secret_access_key = expired\n")
    files = {"AWS_SHARED_CREDENTIALS_FILE": str(credentials), "AWS_CONFIG_FILE": str(config)}
    # Were the endpoint missed, the proxy would keep the node from Amazon.
    guard = {"https_proxy": "http://127.0.0.1:1", "no_proxy": "127.0.0.1"}
    node = s3_store.node(env=NO_KEY | files | guard | {"AWS_PROFILE": "lab"})
    with is_unavailable(f"the key is from [lab] of {credentials}"):
        images_on(node)

    lines = ["\ufeff[lab]", "# aws_access_key_id = OLD", f"AWS_ACCESS_KEY_ID={server.key_id}"]
    lines += [f"aws_secret_access_key = {server.secret} ", "[default]", "aws_access_key_id = OTHER"]
    credentials.write_bytes("\r\n".join(lines).encode())
    assert images_on(node) == []


def test_cut_connections_are_tried_again_and_an_outage_is_a_bounded_error(s3_store):
    data = random.Random(1).randbytes(17 * MIB)  # Two parts.
    with closing(CuttingProxy(("127.0.0.1", s3_store.server.port))) as proxy:
        settings = {"endpoint": f"http://127.0.0.1:{proxy.port}"}
        node = s3_store.node(settings=settings)
        for index, (marker, upward) in enumerate([(data[MIB:][:8], True), (b"<CompleteMultipart", False)]):
            proxy.cut_once(marker, upward=upward)
            node.import_members(BUSYBOX, *busybox_members(), member("data", data + bytes([index])))
            assert proxy.cuts == index + 1
        with node.client() as client, client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
            proxy.cut_once(data[9 * MIB :][:8], upward=False)
            assert sandbox.read_file("/data") == data + b"\1"
            assert (proxy.cuts, sh(sandbox, "echo well")) == (3, "well\n")

        hasty = s3_store.node(settings=settings, patience=1)
        proxy.is_down = True
        with within(10), is_unavailable(f"127.0.0.1:{proxy.port}"):
            images_on(hasty)
        proxy.is_down = False
        assert len(images_on(hasty)) == 1


def test_a_busy_server_is_asked_again_and_another_region_is_named(s3_store):
    answers = [
        (403, b"<Error><Code>AccessDenied</Code></Error>", {}),  # To the node's try at its start.
        (503, b"<Error><Code>SlowDown</Code></Error>", {"Retry-After": 0}),
        (502, b"<html>Bad Gateway", {}),
        (301, b"<Error><Code>PermanentRedirect</Code></Error>", {"x-amz-bucket-region": "eu-west-1"}),
        (404, b"<html>Not S3 at all</html>", {}),
    ]
    seen = []

    class Scripted(Handler):
        def do_GET(self):
            seen.append(self.headers)
            self.answer(*answers.pop(0))

    with closing(Server(Scripted)) as server:
        env = {"AWS_SESSION_TOKEN": "session", "AWS_REGION": "eu-north-1"}
        node = s3_store.node(settings={"endpoint": server.url}, env=env)
        eventually(lambda: "AccessDenied" in node.log)
        with is_unavailable("the bucket is in the region 'eu-west-1'"):
            images_on(node)
        with is_unavailable("it answered 404"):
            images_on(node)
    assert seen[0]["x-amz-security-token"] == "session"
    assert "/eu-north-1/s3/" in seen[0]["Authorization"]
    assert "x-amz-security-token" in seen[0]["Authorization"]


def test_gc_drops_the_upload_of_a_dead_publisher(s3_store):
    server, packs = s3_store.server, f"{s3_store.prefix}packs/"
    assert server.request("POST", f"{packs}{0:064x}", uploads="")[0] == 200
    with s3_store.node().client() as client:
        assert client.images.gc(dry_run=True).objects == client.images.gc().objects == 1
    assert b"<Upload>" not in server.request("GET", "", uploads="", prefix=packs)[1]
