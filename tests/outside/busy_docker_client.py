"""HOST USER_AGENT BUFFER SPINNERS EXECS: runs `echo` by docker-py beside threads that hold the GIL."""

import io
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import docker

host, user_agent = sys.argv[1:3]
io.DEFAULT_BUFFER_SIZE, spinners, execs = map(int, sys.argv[3:])
container = docker.DockerClient(host, user_agent=user_agent).containers.run(
    "base", "sleep 9999", network_mode="none", detach=True
)
done = threading.Event()


def spin():
    while not done.is_set():
        pass


def echo(_):
    began = time.perf_counter()
    return container.exec_run("echo word").output != b"word\n", time.perf_counter() - began


with ThreadPoolExecutor(spinners + 1) as background, ThreadPoolExecutor(8 if spinners else 1) as pool:
    for _ in range(spinners):
        background.submit(spin)
    try:
        losses, seconds = zip(*pool.map(echo, range(execs)), strict=True)
    finally:
        done.set()
container.remove(force=True)
print(json.dumps({"lost": sum(losses), "ms": 1000 * sorted(seconds)[execs // 2]}))
