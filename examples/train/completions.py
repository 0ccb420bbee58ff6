"""Answers the agents' chat completions from the policy, in batches."""

import asyncio
from dataclasses import asdict

from examples.train.policy import Messages, Policy, Sample
from libdsec import ModelReply, ModelRequest

# The trainer decides how to sample, whatever an agent asks for.
MAX_TOKENS = 48
_GATHERING_SECONDS = 1.0


class Completions:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.model_lock = asyncio.Lock()  # A withdrawn call is over for `hold`, while its batch still runs.
        self._waiting: list[tuple[Messages, asyncio.Future[Sample]]] = []

    async def answer(self, request: ModelRequest) -> ModelReply:
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            return ModelReply(json={"error": {"message": "only chat completions are served"}}, status=404)
        pending: asyncio.Future[Sample] = asyncio.get_running_loop().create_future()
        self._waiting.append((request.json()["messages"], pending))
        sample = await pending
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": self._policy.text_of(sample)},
            "finish_reason": "stop" if self._policy.is_finished(sample) else "length",
        }
        # Text doesn't always tokenize back to what was sampled, so the ids go on record.
        return ModelReply(
            json={"id": request.id, "object": "chat.completion", "choices": [choice]}, extra=asdict(sample)
        )

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(_GATHERING_SECONDS)
            batch, self._waiting = [each for each in self._waiting if not each[1].cancelled()], []
            if not batch:
                continue
            chats = [chat for chat, _ in batch]
            async with self.model_lock:
                # On a thread, since this loop renews the lease.
                samples = await asyncio.to_thread(self._policy.sample, chats, MAX_TOKENS)
            for (_, pending), sample in zip(batch, samples, strict=True):
                if not pending.cancelled():
                    pending.set_result(sample)
