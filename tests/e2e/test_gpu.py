"""GPUs, with stand-ins: each device is /dev/zero or /dev/full under another name, and the driver is text."""

import json
import os
import stat

import pytest
import yaml

from libdsec import DSecContainerRunArgs, DSecFnCallArgs
from support import BASE_TAR, BUSYBOX, DEBIAN, SLOWDOWN, eventually, fails, sh
from tenants import Tenants, start

NULL, ZERO, FULL = (os.makedev(1, minor) for minor in (3, 5, 7))
LIST = "cd /dev; echo nvidia[0-9] nvidia-caps/*"


def make_devices(root, **devices):
    for name, number in devices.items():
        (path := root / "dev" / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR | 0o600, number)


@pytest.fixture
def driver(tmp_path):
    """The root of a host with two GPUs."""
    root = tmp_path / "host"
    make_devices(root, **{"nvidia0": ZERO, "nvidia1": FULL, "nvidiactl": NULL, "nvidia-uvm": NULL})
    (libraries := root / "usr/lib64").mkdir(parents=True)
    (libraries / "libcuda.so.550.1").write_text("driver\n")
    (libraries / "libcuda.so.1").symlink_to("libcuda.so.550.1")
    (libraries / "libother.so").write_text("other\n")
    return root


def cdi_spec(root):
    def nodes(*names):
        return [{"path": f"/dev/{name}", "hostPath": f"{root}/dev/{name}"} for name in names]

    def device(name, *numbers):
        edits = {"deviceNodes": nodes(*(f"nvidia{n}" for n in numbers)), "env": [f"WHICH={numbers[0]}"]}
        return {"name": name, "containerEdits": edits}

    link = ["hook", "create-symlinks", "--link", "libcuda.so.550.1::/lib/vendor/libcuda.so"]
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [device("0", 0), device("1", 1), device("GPU-a", 0), device("all", 0, 1)],
        "containerEdits": {
            "env": ["COMMON=a=b"],
            "deviceNodes": nodes("nvidiactl"),
            "mounts": [
                {
                    "hostPath": f"{root}/usr/lib64/libcuda.so.550.1",
                    "containerPath": "/lib/vendor/libcuda.so.550.1",
                }
            ],
            "hooks": [{"hookName": "createContainer", "path": "/bin/false", "args": link}],
        },
    }


@pytest.fixture
def gpu_node(small_node, driver, tmp_path):
    """Makes a node that has `driver` by a CDI spec, unless `spec` is empty."""

    def make(config="", spec=None, name="nvidia.yaml"):
        (specs := tmp_path / "cdi").mkdir()
        (specs / name).write_bytes(yaml.safe_dump(cdi_spec(driver)).encode() if spec is None else spec)
        language = "languages.kernel = {file = 'k', compile = 'sh k', run = 'sh built', gpu = 'exclusive'}"
        return small_node(f"{language}\n[gpu]\ncdi_dirs = '{specs}'\ndriver_root = '{driver}'\n{config}")

    return make


def on_gpu(code, gpu, **fields):
    return DSecFnCallArgs(**{"language": "sh", "code": code, "gpu": gpu, "timeout": 60 * SLOWDOWN} | fields)


def uses(client):
    return [(gpu.calls, gpu.sandboxes, gpu.exclusive) for gpu in client.fncall_info().gpus]


def test_a_call_has_its_own_device_and_the_driver_and_no_other(gpu_node):
    code = f"""
        {LIST}; head -c 2 nvidia0 | wc -c; echo $WHICH $COMMON
        cat /lib/vendor/libcuda.so $LD_LIBRARY_PATH/libcuda.so.1
        mknod nvidia1 c 1 7 || echo refused
    """
    with gpu_node().client() as client:
        assert [gpu.name for gpu in client.fncall_info().gpus] == ["nvidia.com/gpu=0", "nvidia.com/gpu=1"]
        result = client.run_fncall(on_gpu(code, "exclusive"))
        assert result.stdout == "nvidia0 nvidia-caps/*\n2\n0 a=b\ndriver\ndriver\nrefused\n", result
        assert result.gpu == "nvidia.com/gpu=0"
        without = client.run_fncall(on_gpu("ls /dev/nvidia* /lib/vendor; echo $COMMON", None))
        assert (without.stdout, without.gpu) == ("\n", None)


def test_a_quota_counts_a_shared_device_as_a_part(gpu_node):
    with Tenants(gpu_node("sharers = 2"), "lab") as tenants:
        client = tenants.add("a", max_gpus=1.5)
        start(client, gpu="shared")
        whole = start(client, gpu="exclusive")
        assert client.projects.usage().used.gpus == 1.5
        with fails("quota_exceeded", naming="max_gpus is 1.5"):
            start(client, gpu="shared")
        with fails("quota_exceeded", naming="after queue_timeout"):
            client.run_fncall(on_gpu("true", "shared", queue_timeout=0.2))
        whole.stop()
        assert client.run_fncall(on_gpu("true", "shared")).exit_code == 0


def test_a_warm_python_gets_a_gpu(gpu_node):
    code = """import glob, os
print(sorted(glob.glob('/dev/nv*')), os.environ['WHICH'], open('/lib/vendor/libcuda.so').read())"""
    with gpu_node().client() as client:
        client.images.import_(BASE_TAR, DEBIAN)
        for number in range(2):
            result = client.run_fncall(on_gpu(code, "shared", language="python", image=DEBIAN))
            expected = f"['/dev/nvidia{number}', '/dev/nvidiactl'] {number} driver\n\n"
            assert (result.stdout, result.warm) == (expected, True), result
            client.run_container(DSecContainerRunArgs(BUSYBOX, gpu="exclusive"))


def test_shared_calls_are_packed_and_an_exclusive_one_is_alone(gpu_node, threads):
    with gpu_node("sharers = 3").client() as client:
        pause = f"sleep {2 * SLOWDOWN}"
        shared = [threads.submit(client.run_fncall, on_gpu(f"{LIST}; {pause}", "shared")) for _ in range(3)]
        eventually(lambda: uses(client) == [(3, 0, False), (0, 0, False)])
        alone = threads.submit(client.run_fncall, on_gpu(f"{LIST}; {pause}", "exclusive"))
        eventually(lambda: uses(client) == [(3, 0, False), (1, 0, True)])
        with fails("overloaded", naming="queue_timeout", fault="platform"):
            client.run_fncall(on_gpu("", "shared", queue_timeout=0.1))
        assert client.run_fncall(on_gpu("", "exclusive", timeout=0.5 * SLOWDOWN)).exit_code == 0
        assert {each.result().stdout.split()[0] for each in shared} == {"nvidia0"}
        assert alone.result().stdout.split()[0] == "nvidia1"
        assert uses(client) == [(0, 0, False)] * 2


def test_a_compiler_holds_no_gpu_and_a_call_that_hangs_frees_its_own(gpu_node, threads):
    with gpu_node("devices = 'nvidia.com/gpu=1'").client() as client:
        holder = client.run_container(DSecContainerRunArgs(BUSYBOX, gpu="shared"))
        source = f"({LIST}); echo '{LIST}; setsid sleep 99 < nvidia1 & sleep 99' > built"
        call = threads.submit(
            client.run_fncall, on_gpu(source, None, language="kernel", timeout=0.5 * SLOWDOWN)
        )
        eventually(lambda: client.fncall_info().waiting_for_gpu)
        holder.stop()
        result = call.result()
        assert (result.compile.stdout.split()[0], result.compile.gpu) == ("nvidia[0-9]", None)
        assert (result.stdout.split()[0], result.outcome, uses(client)) == (
            "nvidia1",
            "timed_out",
            [(0, 0, False)],
        )


def test_a_container_keeps_its_gpu_through_a_restart_and_lends_it_to_its_grader(gpu_node):
    node = gpu_node()
    look = f"{LIST}; echo $WHICH; cat $LD_LIBRARY_PATH/libcuda.so.1"
    with node.client() as client:
        first = client.run_container(DSecContainerRunArgs(BUSYBOX, gpu="exclusive", workdir="/w"))
        (second,) = first.fork()
        node.restart()
        assert (second.info().gpu, second.info().gpu_device) == ("exclusive", "nvidia.com/gpu=1")
        assert sh(second, look) == second.verify(look).stdout == "nvidia1 nvidia-caps/*\n1\ndriver\n"
        with fails("overloaded", naming="no GPU was free", fault="platform"):
            client.run_container(DSecContainerRunArgs(BUSYBOX, gpu="shared"), timeout=0.2)
        packed = client.run_container(DSecContainerRunArgs(first.pack_diff("packed")))
        assert packed.run_shell("ls /lib/vendor /usr/lib/dsec-gpu /dev/nvidia*").stdout == ""
        first.stop()
    assert node.cli("run", "--gpu", "shared", BUSYBOX, "--", "sh", "-c", LIST).stdout.startswith(b"nvidia0 ")


def test_a_container_is_refused_a_gpu_on_a_node_with_none(create):
    with fails("unsupported", naming="no GPU"):
        create(gpu="shared")


def test_without_a_spec_gpus_and_mig_instances_are_found_on_the_host(gpu_node, driver):
    for instance, minor in {"gi1": 12, "gi1/ci0": 13, "gi2": 21, "gi2/ci0": 22}.items():
        (place := driver / "proc/driver/nvidia/capabilities/gpu1/mig" / instance).mkdir(parents=True)
        (place / "access").write_text(f"DeviceFileMinor: {minor}\nDeviceFileMode: 292\nDeviceFileModify: 1\n")
        make_devices(driver, **{f"nvidia-caps/nvidia-cap{minor}": NULL})
    node = gpu_node(spec=b"kind: vendor.example/nic")
    with node.client() as client:
        sandboxes = [client.run_container(DSecContainerRunArgs(BUSYBOX, gpu="exclusive")) for _ in range(3)]
        assert {each.info().gpu_device: sh(each, LIST).split() for each in sandboxes} == {
            "nvidia0": ["nvidia0", "nvidia-caps/*"],
            "nvidia1/gi1/ci0": ["nvidia1", "nvidia-caps/nvidia-cap12", "nvidia-caps/nvidia-cap13"],
            "nvidia1/gi2/ci0": ["nvidia1", "nvidia-caps/nvidia-cap21", "nvidia-caps/nvidia-cap22"],
        }
        assert (
            sh(sandboxes[0], "cd $LD_LIBRARY_PATH; cat libcuda.so.1; ls")
            == "driver\nlibcuda.so.1\nlibcuda.so.550.1\n"
        )


def test_a_spec_may_be_json_from_windows(gpu_node, driver):
    spec = json.dumps(cdi_spec(driver), indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
    with gpu_node(spec=spec, name="NVIDIA.JSON").client() as client:
        assert client.fncall_info().gpus[0].name == "nvidia.com/gpu=0"


def test_a_broken_spec_is_named(gpu_node, driver):
    (driver / "dev/nvidia-uvm").unlink()
    node = gpu_node(spec=b"kind: [")
    with node.client() as client, fails("unsupported", naming="nvidia.yaml"):
        client.run_fncall(on_gpu("", "shared"))
    assert "nvidia-modprobe" in node.log
