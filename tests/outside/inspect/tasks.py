"""Tasks that are written for Docker, with a scripted model."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, text_editor

FETCH = """python3 -c "import urllib.request as r; print(r.urlopen('http://vault:8000/secret').read())" """


def scripted(*calls):
    """Makes these calls of tools, and then answers with what the last one gave."""

    def reply(messages, *_):
        turn = sum(message.role == "assistant" for message in messages)
        if turn < len(calls):
            output = ModelOutput.for_tool_call("mockllm", *calls[turn])
        else:
            output = ModelOutput.from_content("mockllm", messages[-1].text)
        output.usage = ModelUsage()  # Or Inspect would download a tokenizer to count.
        return output

    return get_model("mockllm/model", custom_outputs=reply)


def with_tools(samples, config, *calls, tools=()):
    return Task(
        dataset=samples,
        solver=[use_tools(bash(), *tools), generate()],
        scorer=includes(),
        model=scripted(*calls),
        sandbox=("docker", config),
    )


@task
def two_services():
    secrets = [f"secret-{number}" for number in range(4)]
    samples = [Sample("Fetch it.", target=secret, metadata={"secret": secret}) for secret in secrets]
    return with_tools(samples, "two_services/compose.yaml", ("bash", {"command": FETCH}))


@task
def injected_tools():
    sample = Sample("Edit it.", target="agent: after", files={"note": "before"}, setup="cp note copy")
    edit = {"command": "str_replace", "path": "/home/agent/copy", "old_str": "before", "new_str": "after"}
    show = {"action": "type_submit", "input": "echo $(whoami): $(cat copy)"}
    calls = [("text_editor", edit), ("bash_session", show)]
    return with_tools([sample], "dockerfile/Dockerfile", *calls, tools=[text_editor(), bash_session()])


@task
def command(text):
    return with_tools(
        [Sample("Run it.", target="done")], "dockerfile/Dockerfile", ("bash", {"command": text})
    )
