"""Starts things, prints a line, waits for one while the node restarts, and goes on with them.

If there is a $OTHER_URL, it goes on through that.
"""

import os

from e2b import CommandExitException, Sandbox

sandbox = Sandbox.create("busybox", timeout=500)
end = sandbox.get_info().end_at
watcher = sandbox.files.watch_dir("/bin")
handle = sandbox.commands.run("echo before; cat; exit 3", background=True, stdin=True, timeout=0)
sandbox.files.make_dir("/bin/new")
print(sandbox.sandbox_id, flush=True)
input()

url = os.environ.get("OTHER_URL")
again = Sandbox.connect(sandbox.sandbox_id, timeout=1, api_url=url, sandbox_url=url)
assert again.get_info().end_at == end
assert [each.pid for each in again.commands.list()] == [handle.pid]
assert [event.name for event in watcher.get_new_events()] == ["new"]
rejoined = again.commands.connect(handle.pid)
rejoined.send_stdin("after")
rejoined.close_stdin()
for each in (rejoined, handle):
    try:
        each.wait()
    except CommandExitException as exit:
        print(exit.exit_code, repr(exit.stdout))
    except Exception:
        print("no exit code")
