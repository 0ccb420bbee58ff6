"""The relay between a rollout and its trainer."""

import json
import threading

from libdsec import DSecRolloutArgs, ModelReply, ModelServer
from model_server import KEY, Server
from rolling import Stuck, in_shell, python, result_of, results_of, shout, small, started, with_python
from support import eventually, fails, free_port

WITH_KEY = {"Authorization": f"Bearer {KEY}"}

READ_STREAM = """
    import os, urllib.request
    with urllib.request.urlopen(os.environ["DSEC_MODEL_URL"] + "/s", b"") as stream:
        for line in stream:
            print(line.decode(), end="", flush=True)
"""


def printed(client, job, name):
    return sum(process.stdout_size for process in client.attach(started(job, name).sandbox).processes())


def test_the_clients_of_openai_and_anthropic_work_unchanged_and_hold_no_key(job, clients):
    agent = """
        import anthropic, openai
        say = lambda text: {"model": "m", "messages": [{"role": "user", "content": text}]}
        client = openai.OpenAI()
        reply = client.chat.completions.create(**say("a plain one"))
        print(reply.choices[0].message.content, reply._request_id)
        stream = client.chat.completions.create(**say("a stream"), stream=True)
        print([each.choices[0].delta.content for each in stream])
        print(client.models.list(extra_query={"q": "a b"}).data[0].id)
        try:
            client.chat.completions.create(model="none", messages=[])
        except openai.NotFoundError as error:
            print(error.body["message"])
        client = anthropic.Anthropic()
        print(client.messages.create(**say("plain again"), max_tokens=9).content[0].text)
        with client.messages.stream(**say("streamed again"), max_tokens=9) as stream:
            print(list(stream.text_stream))
    """
    with Server() as server:
        model = ModelServer(server.url, headers=WITH_KEY, extra_body={"logprobs": True})
        with job.attach(model, policy_version="v3"):
            sandbox = with_python(clients, network_rules={"*": False})
            result = result_of(job, DSecRolloutArgs("agent", sandbox, python(agent)))
    assert result.run.stdout.splitlines() == [
        "A PLAIN ONE  req-1",
        "['A ', 'STREAM ']",
        "/v1/models?q=a+b",
        "no such model",
        "PLAIN AGAIN ",
        "['STREAMED ', 'AGAIN ']",
    ], result.run.stderr
    plain, stream, listing, refused, *others = job.model_calls(result)
    assert (plain.path, plain.request["messages"][0]["content"]) == ("/v1/chat/completions", "a plain one")
    assert (plain.prompt_token_ids, plain.token_ids, plain.logprobs) == ([1, 2], [2, 6, 4], [-2, -6, -4])
    assert (stream.prompt_token_ids, stream.token_ids, stream.logprobs) == ([1, 2], [2, 7], [-2, -7])
    assert (listing.method, listing.token_ids, refused.status) == ("GET", None, 404)
    assert [(call.path, call.policy_version) for call in others] == [("/v1/messages", "v3")] * 2
    assert KEY not in job.trajectory(result)


def test_a_function_answers_and_what_it_adds_is_recorded_but_not_shown(job):
    async def model(request):
        assert (request.rollout, request.labels, request.path) == ("one", {"group": "g"}, "/v1/next")
        return ModelReply(json={"n": len(request.body)}, extra={"token_ids": [5], "logprobs": [-0.5]})

    with job.attach(model):
        result = result_of(job, in_shell("one", "ask four; ask four", labels={"group": "g"}))
    assert result.run.stdout == '{"n":4}' * 2
    assert [(call.token_ids, call.logprobs) for call in job.model_calls(result)] == [([5], [-0.5])] * 2


def test_bodies_of_any_bytes_are_recorded_whole_up_to_the_limit(job):
    agent = """
        import http.client, os
        def send(body, size=None):
            connection = http.client.HTTPConnection("model.dsec.internal")
            connection.request("PUT", "/%2e/x?a=%ff", body, {"Content-Length": size or len(body)})
            response = connection.getresponse()
            return response.status, response.read()
        body = os.urandom(3 << 20)
        print(send(body) == (201, body[::-1]), send(b"", 33 << 20)[0])
    """
    with job.attach(lambda request: ModelReply(request.body[::-1], status=201)):
        result = result_of(job, DSecRolloutArgs("large", with_python(), python(agent)))
    (call,) = job.model_calls(result)
    assert result.run.stdout == "True 413\n", result.run.stderr
    assert (call.path, len(call.request_body), call.body) == (
        "/%2e/x?a=%ff",
        3 << 20,
        call.request_body[::-1],
    )


def test_a_call_is_held_for_a_trainer_and_offered_again_when_that_goes(node, client, job):
    job.submit(in_shell("one", "ask a; ask b"))
    sandbox = client.attach(started(job, "one").sandbox)
    eventually(lambda: sandbox.info().state == "paused")
    assert (job.info().model_calls, job.info().paused) == (1, False)
    again = []
    with Stuck() as first, node.client() as other:
        other.job(job.name).attach(first, policy_version=1)
        first.await_calls()
        with job.attach(lambda request: again.append(request) or shout(request), policy_version=2):
            result = results_of(job)["one"]
    assert [(request.id == first.requests[0].id, request.offer) for request in again] == [
        (True, 2),
        (False, 1),
    ]
    assert (result.run.stdout, result.policy_versions, result.model_calls) == ("AB", ["2"], 2)


def test_a_hold_waits_for_the_calls_in_progress_and_takes_no_more(job, threads):
    with Stuck() as model, job.attach(model, policy_version=1) as trainer:
        job.submit(in_shell("one", "ask a; ask b"))
        model.await_calls()
        holding = threads.submit(trainer.hold)
        assert list(job.results(timeout=0.2)) == []
        assert not holding.done()
        model.go.set()
        holding.result()
        assert (list(job.results(timeout=0.5)), len(model.requests)) == ([], 1)
        trainer.release(policy_version=2)
        assert results_of(job)["one"].policy_versions == ["1", "2"]


def test_a_stream_that_its_trainer_leaves_unfinished_costs_no_rollout(node, client, job):
    never, begun = threading.Event(), set()

    def breaks_off(request):
        yield "one\n"
        begun.add(request.rollout)
        never.wait(60)

    def second(request):
        return ModelReply(iter(["uno\n" if request.rollout != "live, same" else "one\n", "two\n"]))

    live = ["live, same", "live, other"]
    try:
        with node.client() as other:
            other.job(job.name).attach(lambda request: ModelReply(breaks_off(request)))
            for name in ["whole", *live]:
                job.submit(
                    DSecRolloutArgs(name, with_python(), python(READ_STREAM), live_streams=name in live)
                )
            eventually(lambda: len(begun) == 3 and all(printed(client, job, name) for name in live), 60)
            assert printed(client, job, "whole") == 0
            with job.attach(second):
                results = results_of(job)
    finally:
        never.set()
    assert {name: (result.run.stdout, result.attempts) for name, result in results.items()} == {
        "whole": ("uno\ntwo\n", 1),
        "live, same": ("one\ntwo\n", 1),
        "live, other": ("uno\ntwo\n", 2),
    }


def test_a_trainers_failure_is_not_the_agents(job):
    def model(request):
        if request.body == b"raise":
            raise RuntimeError("secret")
        if request.body == b"unknown":
            return ModelReply(status=404)
        return ModelReply(headers={"X": "a\r\nb"}) if request.body == b"header" else ModelReply(status=400)

    with job.attach(model):
        job.submit(
            [
                in_shell(text, f"ask {text}", verify="false")
                for text in ("raise", "header", "unknown", "too-long")
            ]
        )
        results = results_of(job)
    for name in ("raise", "header", "unknown"):
        assert (results[name].status, results[name].reward, results[name].error.code) == (
            "failed",
            None,
            "model_failed",
        )
    assert (results["raise"].doubtful_reward, results["raise"].failed_model_calls) == (0, 1)
    assert "control character" in json.loads(job.model_calls("header")[0].body)["error"]["message"]
    assert "secret" not in job.trajectory("raise")
    assert (results["too-long"].status, results["too-long"].reward) == ("completed", 0)


def test_a_model_server_may_start_late_and_paths_can_be_closed(job):
    port = free_port()
    script = "for path in v1/../load load v1/models; do wget -qO- $DSEC_MODEL_URL/$path; done"
    with fails("invalid_argument", naming="leave /v1 out"):
        job.attach(f"http://127.0.0.1:{port}/v1")
    with job.attach(ModelServer(f"http://127.0.0.1:{port}", paths=["/v1/*"])):
        job.submit(DSecRolloutArgs("one", small(), script))
        assert list(job.results(timeout=1)) == []
        with Server(port):
            result = results_of(job)["one"]
    assert [call.status for call in job.model_calls(result)] == [404, 404, 200]
