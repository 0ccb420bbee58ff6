"""The model: sampling from it, and updating it. It knows nothing of dsec."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

LEARNING_RATE = 1e-5
CLIP = 0.2

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Sample:
    prompt_token_ids: list[int]
    token_ids: list[int]
    logprobs: list[float]


@dataclass(frozen=True)
class Update:
    gradient_norm: float
    logprob_gap: float  # The most by which a recorded log-probability differs from the learner's own.


class Policy:
    def __init__(self, name: str) -> None:
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        # Only the top quarter learns, which spares a CPU most of the backward pass.
        parameters = list(self._model.requires_grad_(False).parameters())
        self._trained = [each.requires_grad_() for each in parameters[len(parameters) * 3 // 4 :]]
        self._optimizer = torch.optim.Adam(self._trained, LEARNING_RATE)
        # A model's own settings, such as top_p, would sample from another distribution than is trained.
        self._model.generation_config = transformers.GenerationConfig(
            do_sample=True,
            top_k=0,
            eos_token_id=self._tokenizer.eos_token_id,
            pad_token_id=self._tokenizer.pad_token_id,
        )
        torch.seed()

    def sample(self, chats: list[Messages], max_tokens: int) -> list[Sample]:
        prompts = self._tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
        )
        output = self._model.generate(
            **prompts, max_new_tokens=max_tokens, output_scores=True, return_dict_in_generate=True
        )
        logprobs = self._model.compute_transition_scores(
            output.sequences, output.scores, normalize_logits=True
        )
        samples = []
        for row, (prompt, mask) in enumerate(zip(prompts.input_ids, prompts.attention_mask, strict=True)):
            tokens = output.sequences[row, len(prompt) :].tolist()
            if self._tokenizer.eos_token_id in tokens:
                tokens = tokens[: tokens.index(self._tokenizer.eos_token_id) + 1]
            samples.append(
                Sample(prompt[mask.bool()].tolist(), tokens, logprobs[row, : len(tokens)].tolist())
            )
        return samples

    def text_of(self, sample: Sample) -> str:
        return str(self._tokenizer.decode(sample.token_ids, skip_special_tokens=True))

    def is_finished(self, sample: Sample) -> bool:
        return bool(sample.token_ids[-1] == self._tokenizer.eos_token_id)

    def update(self, batch: list[tuple[Sample, float]]) -> Update:
        """One step on GRPO's clipped objective, without a KL term. Each sample comes with its advantage."""
        token_count = sum(len(sample.token_ids) for sample, _ in batch)
        gap = 0.0
        for sample, advantage in batch:
            log_ratio = self._logprobs(sample) - torch.tensor(sample.logprobs)
            ratio = log_ratio.exp()
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            (-gain.sum() / token_count).backward()
            gap = max(gap, log_ratio.abs().max().item())
        norm = torch.nn.utils.clip_grad_norm_(self._trained, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return Update(norm.item(), gap)

    def _logprobs(self, sample: Sample) -> torch.Tensor:
        inputs = torch.tensor([sample.prompt_token_ids + sample.token_ids[:-1]])
        logits = self._model(inputs, logits_to_keep=len(sample.token_ids), use_cache=False).logits[0]
        return -torch.nn.functional.cross_entropy(logits, torch.tensor(sample.token_ids), reduction="none")

    def save(self, path: Path, progress: dict[str, Any]) -> None:
        """The weights and the progress change as one, whenever the process is killed."""
        state = {"model": self._model.state_dict(), "optimizer": self._optimizer.state_dict()}
        unfinished = path.with_suffix(".new")
        with unfinished.open("wb") as file:
            torch.save(state | {"progress": progress}, file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)

    def load(self, path: Path) -> dict[str, Any]:
        """Gives the progress that was saved."""
        state = torch.load(path)
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        return dict(state["progress"])
