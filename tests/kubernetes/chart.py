"""The chart, and the tools of scripts/lib/kubernetes.sh."""

import base64
import json
import os
import shutil
import subprocess
import tempfile

import pytest
import yaml

from support import REPO

CHART = REPO / "deploy/helm/dsec"
KEDA = "keda.sh/v1alpha1"

LEAST = {"image": {"repository": "registry.invalid/dsec"}, "main": {"store": {"url": "s3://main/dsec"}}}
BURST = {"burst": {"enabled": True, "store": {"url": "s3://burst/dsec"}}}


def tool(name):
    tools = REPO / "build/tools"
    path = shutil.which(name, path=f"{tools}/kubernetes/bin:{tools}:{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"there is no {name}: run scripts/setup --all")


class Failed(Exception):
    pass


def run(*command, **options):
    """The stdout of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if result.returncode != 0:
        raise Failed(f"{command[-8:]} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def merged(*layers):
    result = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


def helm(*arguments, values=(), wrapper=(), kubeconfig=os.devnull):
    """`values` go over the least that the chart needs. Helm sees nothing of the caller's clusters."""
    with tempfile.TemporaryDirectory() as home:
        return run(
            *wrapper,
            tool("helm"),
            *arguments,
            *([] if values is None else ["--values=-"]),
            input=json.dumps(merged(LEAST, *values or ()), ensure_ascii=False),
            env={"PATH": os.environ["PATH"], "HOME": home, "KUBECONFIG": str(kubeconfig)},
        )


def render(*values):
    """The objects of the release `dsec`, by kind and name."""
    text = helm("template", "dsec", CHART, f"--api-versions={KEDA}", values=values)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def files_of(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
