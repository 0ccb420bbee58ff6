"""The web console, in Chromium, against real nodes."""

import os
import re
import signal
import sqlite3
from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import on_demand
from full_vms import boot_sector, import_disk, picture_of, run_tiny, typed_on
from microvms import QUICK, needs_x86, qemu_of, run_microvm
from rolling import Stuck, in_shell
from support import BUSYBOX, agent_pid_of, eventually, sh
from tenants import is_refused, start
from web_console import Console, chromium

MARKUP = "<img src=x onerror=alert(1)><a href=https:example.invalid>click"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_console(browser):
    with ExitStack() as consoles:
        yield lambda url, **options: consoles.enter_context(closing(Console(browser, url, **options)))


@pytest.fixture
def visit(node, new_console):
    """Opens a page of the shared node's console, by default as its administrator."""
    return lambda route="", token=None: new_console(node.urls["http"]).sign_in(token or node.token, route)


def shells_of(sandbox):
    return [process for process in sandbox.processes() if process.exit is None]


def test_a_token_signs_in_for_one_tab_until_it_is_revoked(node, tenants, new_console):
    token = tenants.admin.projects.create_token(tenants.top)
    console = new_console(node.urls["http"])
    console.go("images")
    console.offer("not-a-token")
    expect(console.page.get_by_role("alert")).to_contain_text("token")
    console.offer(token.secret)
    expect(console.row(BUSYBOX)).to_be_visible()

    console.page.reload()
    expect(console.row(BUSYBOX)).to_be_visible()
    assert console.context.storage_state() == {"cookies": [], "origins": []}

    tenants.admin.projects.revoke_token(token.id)
    console.follow("Sandboxes")
    expect(console.page.get_by_role("alert")).to_contain_text("revoked")
    console.offer(node.token)
    console.button("Sign out").click()
    assert console.page.evaluate("sessionStorage.length") == 0


def test_the_overview_follows_a_node_and_tells_why_a_creation_waits(new_node, new_console, threads):
    node = new_node(config="[capacity]\nmemory_mb = 64", tcp="http")
    node.import_busybox()
    with node.client() as client:
        hog = start(client)
        sh(hog, "dd if=/dev/zero of=/dev/shm/f bs=1M count=62")
        eventually(lambda: is_refused(client))
        waiting = threads.submit(start, client)
        (slow,) = eventually(lambda: [info.id for info in client.list() if info.state == "creating"])

        console = new_console(node.url).sign_in(node.token)
        console.shows(re.compile("keeps 1 new sandbox waiting: .*memory"))
        expect(console.figure("Running")).to_have_text("1")
        expect(console.card("Sandboxes")).to_contain_text("creating 1")
        console.go(f"sandboxes/{slow}")
        expect(console.card("Creation")).to_contain_text(re.compile("in the stage queue.*memory"))

        hog.stop()
        waiting.result()
        expect(console.state).to_have_text("running")
        expect(console.card("Creation")).to_contain_text(re.compile("took.*queue.*isolation.*the request"))

        console.follow("Nodes")
        console.follow(waiting.result().info().node)
        expect(console.card("Where a start's time goes")).to_contain_text("queue")
        expect(console.card("Why sandboxes ended")).to_contain_text(re.compile("told to stop[1-9]"))
        console.follow("requested")
        expect(console.row(hog.id)).to_contain_text("asked for it")


def test_sandboxes_are_found_paused_resumed_and_stopped(client, visit, unique):
    sandbox = start(client, job=unique, labels={"task": "needle"})
    start(client, job=unique, labels={"task": "hay"})
    console = visit(f"sandboxes?job={unique}")
    expect(console.rows).to_have_count(2)
    console.page.keyboard.press("/")
    console.page.keyboard.type("TASK=needle")
    expect(console.rows).to_have_text([re.compile(sandbox.id)])

    console.follow(sandbox.id)
    expect(console.figure("Memory")).to_have_text(re.compile(r"\d .?i?B"))
    for action, state in ("Pause", "paused"), ("Resume", "running"):
        console.button(action).click()
        expect(console.state).to_have_text(state)
        assert sandbox.info().state == state

    console.button("Stop").click()
    expect(console.button("Cancel")).to_be_focused()
    console.page.keyboard.press("Enter")
    expect(console.button("Stop")).to_be_focused()
    assert sandbox.info().state == "running"
    console.confirm("Stop")
    console.shows("asked for it")
    assert sandbox.info().state == "stopped"

    console.page.go_back()
    expect(console.page.get_by_role("searchbox")).to_have_value("TASK=needle")
    console.button("Look among the ended too").click()
    expect(console.rows).to_have_text([re.compile(f"{sandbox.id}stopped")])


def test_a_sandboxs_trajectory_changes_and_audit(create, visit):
    sandbox = create()
    sh(sandbox, "echo patched > /etc/issue; rm /etc/motd; echo fake > /usr/bin/pytest")
    sandbox.run_shell("echo $((6 * 7)); echo 'no such test' >&2; exit 3")
    sandbox.run_shell("sleep 99", timeout=0.05)
    console = visit(f"sandboxes/{sandbox.id}/trajectory")
    expect(console.steps).to_contain_text(["create", "exit 0", "exit 3", "timed out"])
    failed = console.open_step("exit 3")
    expect(failed.get_by_label("stdout")).to_have_text("42\n")
    expect(failed.get_by_label("stderr")).to_have_text("no such test\n")
    console.choose("Kind of step", "failures")
    expect(console.steps).to_have_count(2)
    console.search("42 such")
    expect(console.steps).to_have_count(1)
    with console.page.expect_download() as download:
        console.button("Download").click()
    assert download.value.path().read_text() == sandbox.log()

    console.follow("Changed files")
    console.button("List changes").click()
    for change in "changed/etc/issuefile8 B", "deleted/etc/motd", "added/usr/bin/pytest":
        expect(console.row(change)).to_be_visible()

    console.follow("Audit")
    expect(console.row("/usr/bin/pytest")).to_contain_text("program changed")
    expect(console.row("a command timed out")).to_contain_text("limit reached")


def test_looking_resumes_nothing_and_keeps_nothing_alive(client, visit):
    paused = start(client)
    sh(paused, "touch /file")
    paused.pause()
    log = paused.log()
    console = visit(f"sandboxes/{paused.id}")
    parts = {
        "Trajectory": "touch /file",
        "Changed files": "List changes",
        "Audit": "Nothing of note",
        "Terminal": "This resumes the sandbox",
    }
    for part, text in parts.items():
        console.follow(part)
        expect(console.main).to_contain_text(text, use_inner_text=True)
    console.follow("Changed files")
    console.button("List changes").click()
    expect(console.row("added/file")).to_be_visible()
    assert (paused.info().state, paused.log()) == ("paused", log)

    # Longer than the page's pace, so that calls which counted would keep it for good.
    console.go(f"sandboxes/{start(client, ttl_running_stop=3.5).id}/trajectory")
    console.shows("it was idle for 3.5 s")


@pytest.mark.long
def test_a_sandbox_that_is_lost_says_so_and_whose_fault_it_is(client, visit):
    sandbox = start(client)
    console = visit(f"sandboxes/{sandbox.id}")
    console.open_terminal()
    os.kill(agent_pid_of(sandbox), signal.SIGKILL)
    expect(console.state).to_have_text("failed")
    expect(console.page.get_by_role("alert")).to_contain_text(sandbox.info().end_message)
    console.shows(re.compile("The platform lost it.*The shell is gone"))


def test_hostile_text_stays_text(client, visit, unique):
    job = f"{unique} #?/%&{MARKUP}"
    sandbox = start(client, job=job, labels={"note": f"{MARKUP}\u202e"})
    sandbox.write_file(f"/bin/{MARKUP}\u202egnp.exe\n", b"")
    sandbox.run_shell("cat # hostile", stdin=f"{MARKUP}\x1b[2Jsafe\rsure\u200b\u2066\0".encode() + b"\xff")
    console = visit(f"sandboxes?text={unique}")

    def shows_inertly(text):
        console.shows(text)
        expect(console.main.locator("img, a:not([href^='#/'])")).to_have_count(0)
        assert not re.search("[\0\x1b\r\u200b\u202e\u2066]", console.main.text_content())

    shows_inertly(rf"note={MARKUP}\u{{202E}}")
    console.follow(job)
    expect(console.figure("Running sandboxes")).to_have_text("1")
    console.follow(sandbox.id)
    shows_inertly(rf"Labelsnote={MARKUP}\u{{202E}}")
    console.follow("Trajectory")
    console.open_step("# hostile")
    shows_inertly(rf"{MARKUP}\e[2Jsafe\rsure\u{{200B}}\u{{2066}}\x00" + "\ufffd")
    console.follow("Changed files")
    console.button("List changes").click()
    shows_inertly(rf"added/bin/{MARKUP}\u{{202E}}gnp.exe\n")
    console.follow("Audit")
    shows_inertly(f"program changed/bin/{MARKUP}")

    for route in "%E0%A4%A", quote(MARKUP), "..":
        console.go(f"sandboxes/{route}")
        expect(console.page.get_by_role("alert")).to_be_visible()
    shows_inertly("a browser can't ask for")


def test_a_terminal_runs_resizes_makes_no_links_and_dies_with_its_page(create, visit):
    sandbox = create()
    console = visit(f"sandboxes/{sandbox.id}")
    console.open_terminal()
    console.enter(r"printf '\e]8;;http://example.invalid\a%s\e]8;;\a\n' é$((6 * 7))")
    link = console.terminal.get_by_text("é42")
    link.click(force=True)  # A link would ask, or open a window, which fails the test.
    expect(console.page.locator(".xterm-cursor-pointer")).to_have_count(0)

    console.enter(
        "first=$(stty size); while [[ $(stty size) == $first ]]; do echo; sleep .1; done; echo ${PWD}resized"
    )
    eventually(lambda: sandbox.run_shell("pidof sleep").stdout)
    console.page.set_viewport_size({"width": 1000, "height": 700})
    expect(console.terminal).to_contain_text("/resized")
    console.follow("Trajectory")
    console.shows("write stdin")
    console.follow("Terminal")
    console.page.locator(".xterm-screen").click()
    console.page.keyboard.press("Control+]")
    expect(console.button("Close")).to_be_focused()
    assert len(shells_of(sandbox)) == 1

    for leave in console.button("Close").click, console.page.reload, lambda: console.follow("Jobs"):
        leave()
        eventually(lambda: not shells_of(sandbox))
        console.go(f"sandboxes/{sandbox.id}")
        console.open_terminal()

    sandbox.pause()
    with console.page.expect_response("**/main"):  # It asks whether a new size would end a pause.
        console.page.set_viewport_size({"width": 900, "height": 700})
    console.button("Close").click()
    for _ in range(3):
        with console.page.expect_response("**/main"):
            assert sandbox.info().state == "paused"
    sandbox.resume()
    eventually(lambda: not shells_of(sandbox))


def test_jobs_are_shown_paused_and_stopped(client, job, visit):
    with Stuck() as model, job.attach(model, policy_version=7):
        job.submit(in_shell("task-1/0", "ask hello"))
        model.await_calls()
        console = visit("jobs")
        expect(console.row(job.name)).to_contain_text("attached")
        console.follow(job.name)
        expect(console.figure("Model calls")).to_have_text("1")
        expect(console.card("Unfinished rollouts")).to_contain_text("task-1/0")
        console.shows("policy 7")

        console.button("Pause job").click()
        expect(console.state).to_have_text("paused")
        assert job.info().paused
        console.button("Resume job").click()
        expect(console.state).to_have_count(0)
        console.confirm("Stop job")
        console.shows("No live sandboxes")
        assert client.list(job=job.name) == []
        console.shows("in the project /")
        console.button("Read results").click()
        expect(console.row("task-1/0cancelled")).to_contain_text("a client stopped its job")


def test_tenants_see_their_own_quotas_and_what_their_rights_allow(client, tenants, visit):
    lab = tenants.add("lab", max_sandboxes=4)
    own, foreign = start(lab, job="sweep", memory_limit_mb=256), start(client)
    console = visit("quotas", tenants.admin.projects.create_token(tenants.top).secret)
    expect(console.sections).to_have_text(["Sandboxes", "Jobs", "Images", "Quotas"])
    expect(console.row(tenants.path("lab")).first).to_contain_text(re.compile("1 of 4.*256 MiB"))
    console.follow(tenants.path("lab"))
    expect(console.card("Sandboxes")).to_contain_text("in use 1quota 4")
    console.follow("Jobs")
    console.follow("sweep")
    expect(console.rows).to_have_text([re.compile(own.id)])

    console.button("Sign out").click()
    console.sign_in(lab.projects.create_token(rights=["sandbox.read"], job="sweep").secret)
    expect(console.sections).to_have_text(["Sandboxes", "Jobs"])
    expect(console.rows).to_have_text([re.compile(own.id)])
    console.follow("Jobs")
    console.follow("sweep")
    console.follow(own.id)
    expect(console.state).to_have_text("running")
    expect(console.main.get_by_role("button")).to_have_count(0)
    lacking = {"trajectory": "log.read", "files": "sandbox.download", "terminal": "sandbox.exec"}
    for part, right in lacking.items():
        console.go(f"sandboxes/{own.id}/{part}")
        console.shows(f"It lacks the right {right}")
    console.go("overview")
    console.shows("It lacks the right node.read")
    console.go(f"sandboxes/{foreign.id}")
    console.shows("sandbox_not_found")


def test_images_show_their_layers_and_the_share_read(new_node, new_console, tmp_path):
    node = on_demand.Store(new_node, tmp_path / "store").node_with_images(tcp="http")
    console = new_console(node.url).sign_in(node.token, "images")
    expect(console.row(on_demand.DATA)).to_contain_text(re.compile(r"24(\.\d)? MiB0%"))
    with node.client() as client:
        on_demand.assert_reads(on_demand.start(client), "/f0", "/f9")
    console.follow(f"{on_demand.DATA}:latest")
    expect(console.card("Layers").locator("tbody tr")).to_have_text([re.compile(r"24 MiB[1-9]\d?%$")])
    expect(console.figure("Share read")).to_have_text(re.compile(r"^[1-9]\d?%$"))


@pytest.mark.long
def test_behind_a_prefix_it_rests_while_hidden_and_follows_the_dark(node, new_console):
    console = new_console(f"{node.urls['http']}/prefix")
    page = console.page
    page.route(
        "**/prefix/**",
        lambda route: route.fulfill(response=route.fetch(url=route.request.url.replace("/prefix", ""))),
    )
    page.clock.install()
    console.sign_in(node.token)
    expect(console.figure("Running")).to_be_visible()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")

    def requests_in_a_minute():
        console.requests.clear()
        for _ in range(3):
            page.clock.fast_forward(20_000)
            page.evaluate("fetch('healthz').then((reply) => reply.text())")
        return [url for url in console.requests if "/v1/" in url]

    console.set_hidden(True)
    requests_in_a_minute()  # One may have been under way.
    assert requests_in_a_minute() == []
    with page.expect_response("**/v1/status"):
        console.set_hidden(False)
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.long
def test_a_page_and_its_terminal_go_on_through_a_restart(own_node, new_console):
    with own_node.client() as client:
        sandbox = start(client)
    console = new_console(own_node.urls["http"]).sign_in(own_node.token, f"sandboxes/{sandbox.id}")
    console.open_terminal()
    console.enter("n=20; echo before$n")
    expect(console.terminal).to_contain_text("before20")
    own_node.kill()
    console.enter("n=$((n + 1))")
    expect(console.page.get_by_role("alert")).to_contain_text("does not answer")
    own_node.start()
    console.enter("echo after$n; exit 5")
    console.shows("The shell ended with code 5")
    assert re.findall(r"(?:before|after)\d+", console.terminal.inner_text()) == ["before20", "after21"]
    expect(console.page.get_by_role("alert")).to_have_count(0)


def test_a_gateway_shows_all_nodes_and_relays_a_terminal(cluster, new_console):
    sandboxes = [cluster.start_on(node, job="spread") for node in cluster.nodes]
    console = new_console(cluster.gateways[0].url).sign_in(cluster.token)
    expect(console.figure("Running")).to_have_text("3")
    console.follow("3 of 3 nodes ready")
    console.follow(cluster.nodes[1].id)
    expect(console.figure("Running")).to_have_text("1")
    console.follow("Its sandboxes")
    expect(console.rows).to_have_text([re.compile(sandboxes[1].id)])
    console.follow("spread")
    expect(console.figure("Running sandboxes")).to_have_text("3")
    console.follow(sandboxes[2].id)
    console.follow(BUSYBOX)
    expect(console.card("By node").locator("tbody tr")).to_have_count(3)
    console.page.go_back()
    console.open_terminal()
    console.enter("echo relayed$((6 * 7))")
    expect(console.terminal).to_contain_text("relayed42")
    console.button("Pause").click()
    expect(console.state).to_have_text("paused")
    assert shells_of(sandboxes[2]) == []
    console.follow("Quotas")
    expect(console.figure("Sandboxes")).to_have_text("3")


@pytest.mark.long
def test_a_node_that_does_not_answer_is_named(new_cluster, new_console):
    cluster = new_cluster(2, 1)
    kept = cluster.start_on(cluster.nodes[0])
    console = new_console(cluster.gateways[0].url).sign_in(cluster.token)
    console.shows("2 of 2 nodes ready")
    cluster.nodes[1].kill()
    console.shows(f"Node {cluster.nodes[1].id} does not answer")
    console.follow("Sandboxes")
    console.shows("This leaves out 1 node")
    expect(console.rows).to_have_text([re.compile(kept.id)])


def multiply_records(node, count):
    """Copies the stopped node's one record, each with a label of its own."""
    with closing(sqlite3.connect(node.data_dir / "node.db")) as database, database:
        own = {
            "id": "substr(id, 1, length(id) - 16) || printf('%016x', n)",
            "labels": "json_object('task', printf('task-%06d', n))",
            "created_at": "created_at - n",
            "ended_at": "ended_at - n / 1000.0",
        }
        names = [name for _, name, *_ in database.execute("PRAGMA table_info(sandboxes)")]
        database.execute(
            f"""WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?)
                INSERT INTO sandboxes SELECT {", ".join(own.get(name, name) for name in names)}
                FROM numbers, sandboxes""",
            [count],
        )


@pytest.mark.long
def test_one_is_found_among_100000(own_node, new_console):
    with own_node.client() as client:
        start(client).stop()
    own_node.terminate()
    multiply_records(own_node, 100_000)
    console = new_console(own_node.start().urls["http"]).sign_in(own_node.token, "sandboxes?state=ended")
    console.shows("1–50 of 100,000")  # noqa: RUF001
    expect(console.rows).to_have_count(50)
    console.button("Next").click()
    expect(console.rows.first).to_contain_text("task-000050")
    console.button("Last").click()
    console.shows("Narrow the search")
    console.search("task-087654")
    expect(console.rows).to_have_count(1)
    console.rows.get_by_role("link").click()
    expect(console.card("About")).to_contain_text("task=task-087654")


@pytest.mark.long
def test_huge_logs_outputs_and_changes_are_drawn_in_part(create, visit):
    sandbox = create()
    sandbox.run_shell("echo first; yes $'a\\e' | head -c 15000000; echo last # flood", key="flood")
    for number in range(20_050):
        sandbox.stat("/")
        if number == 20_000:
            sandbox.run_shell("seq 200000; mkdir /many; cd /many; seq 12000 | xargs touch")
    console = visit(f"sandboxes/{sandbox.id}/trajectory")
    console.shows("The first 53 steps are only in the download")
    expect(console.steps).to_have_count(100)
    console.button("Last").click()
    step = console.open_step("seq 200000")
    expect(step).to_contain_text(re.compile("characters in the middle.*the log lacks"))
    assert len(step.text_content()) < 20_000

    console.follow("Changed files")
    console.button("List changes").click()
    console.shows("more changes than the 10,000")
    expect(console.rows).to_have_count(100)

    console.open_terminal()
    console.enter("yes | head -c 2000000; echo over$((6 * 7))")
    expect(console.terminal).to_contain_text("over42")


@pytest.mark.long
@needs_x86
def test_a_vms_screen_is_watched_and_typed_on_when_asked(new_node, new_console, tmp_path):
    node = new_node(vm=QUICK, tcp="http")
    with node.client() as client:
        import_disk(client, tmp_path / "tiny", boot_sector())
        vm = run_tiny(client)
        console = new_console(node.url).sign_in(node.token, f"sandboxes/{vm.id}/serial")
        console.shows("login: ")
        console.follow("Screen")
        expect(console.button("Watch screen")).to_be_visible()
        assert [entry["operation"] for entry in vm.log().entries] == ["create"]

        console.button("Watch screen").click()
        screen = console.page.get_by_label("The VM's screen")
        expect(screen).to_have_attribute("width", str(picture_of(vm.screenshot()).width))

        def lit_pixels():
            return picture_of(screen.screenshot()).convert("L").histogram()[128:]

        before = sum(lit_pixels())
        console.page.get_by_label("Use its keyboard and mouse").check()
        screen.click(position={"x": 30, "y": 20})
        console.page.keyboard.type("Hello, VM + 1! " * 4)
        console.page.keyboard.press("Control+c")
        console.page.keyboard.press("Enter")
        eventually(lambda: typed_on(vm) == "Hello, VM + 1! " * 4 + "\x03\r")
        eventually(lambda: sum(lit_pixels()) > before + 500)
        inputs = [entry["arguments"] for entry in vm.log().entries]
        assert {"action": "click", "x": 30, "y": 20, "button": "left"} in inputs

        node.kill()
        console.shows("Reconnecting")
        console.page.keyboard.type("stale")
        node.start()
        expect(console.page.get_by_text("Reconnecting")).to_have_count(0)
        console.page.keyboard.type("fresh")
        eventually(lambda: typed_on(vm).endswith("\rfresh"))

        console.button("Pause").click()
        expect(console.state).to_have_text("paused")
        console.shows("This resumes the sandbox")
        console.follow("Trajectory")
        console.search("screenshot")
        expect(console.steps).to_have_count(2)  # The test's own, and all the console's.
        console.steps.last.locator("summary").click()
        expect(console.page.get_by_alt_text("The screen at this step")).to_have_js_property(
            "naturalWidth", 720
        )
        assert vm.info().state == "paused"


@pytest.mark.long
@needs_x86
def test_a_microvm_has_a_terminal_and_stays_paused_when_looked_at(new_node, new_console):
    node = new_node(vm=QUICK, tcp="http")
    node.import_busybox()
    with node.client() as client:
        vm = run_microvm(client, BUSYBOX)
        console = new_console(node.url).sign_in(node.token, f"sandboxes/{vm.id}")
        console.open_terminal()
        console.enter("touch /bin/new; echo guest$((6 * 7))")
        expect(console.terminal).to_contain_text("guest42")
        console.button("Pause").click()
        expect(console.button("Resume")).to_have_attribute("aria-busy", "false")
        console.follow("Audit")
        expect(console.row("/bin/new")).to_be_visible()
        console.follow("Changed files")
        console.button("List changes").click()
        expect(console.row("added/bin/new")).to_be_visible()
        with console.page.expect_response("**/console"):
            console.follow("Serial console")
        eventually(lambda: qemu_of(vm) is None)
        assert vm.info().state == "paused"
