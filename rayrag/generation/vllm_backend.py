"""A vLLM engine."""

import dataclasses
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError, first_line
from rayrag.generation.protocol import Request
from rayrag.models.checkpoint import model_settings
from rayrag.models.pickles import weights_folder

_LONGEST = 4096


class VllmGenerator:
    def __init__(self, config: GeneratorConfig, gpus: int = 1, gpu_share: float = 0.9) -> None:
        """`gpu_share` is the part of each card's memory that this engine may take."""
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        # The engine then lives in this process, and frees its card when the process ends.
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        # An engine's workers share a node. vLLM would look for its address by way of a public DNS server.
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        from vllm import LLM

        self._config = config
        options = dict(config.options)
        self._template_options = options.pop("chat_template_kwargs", None)
        defaults: dict[str, Any] = {
            "dtype": config.dtype,
            "tensor_parallel_size": gpus,
            # Inside a placement group vLLM would choose Ray, and ask again for the GPUs that this actor holds.
            "distributed_executor_backend": "mp" if gpus > 1 else "uni",
            "gpu_memory_utilization": gpu_share,
            "enable_prefix_caching": True,
            "generation_config": "vllm",  # not the checkpoint's own sampling defaults
        }
        if config.watermark:
            defaults["logits_processors"] = ["rayrag.watermark.vllm_processor:WatermarkProcessor"]
        folder = weights_folder(config)
        self._engine = LLM(str(folder), **(defaults | {"max_model_len": _window(config)} | options))
        self.usage: Counter[str] = Counter()

    def generate(self, requests: Sequence[Request]) -> list[str]:
        from vllm.exceptions import VLLMClientError

        try:
            results = self._results(requests)
        except VLLMClientError as error:  # no fault of the card, so not worth another try
            raise UserError(f"vLLM refused a request for {self._config.model}: {first_line(error)}") from None
        for request, result in zip(requests, results, strict=True):
            read, written = len(result.prompt_token_ids), len(result.outputs[0].token_ids)
            if result.outputs[0].finish_reason == "length" and written < request.max_new_tokens:
                raise UserError(
                    f"{self._config.model} has a window of {read + written} tokens, but a prompt has {read} and the "
                    f"reply up to {request.max_new_tokens}. Lower context_passages, or raise options.max_model_len"
                )
            self.usage.update(prompt_tokens=read, completion_tokens=written)
        return [result.outputs[0].text for result in results]

    def _results(self, requests: Sequence[Request]) -> list[Any]:
        results: dict[int, Any] = {}
        for continues in {request.continues for request in requests}:
            some = {at: request for at, request in enumerate(requests) if request.continues == continues}
            prompts, sampling = [request.prompt for request in some.values()], list(map(self._sampling, some.values()))
            if continues or not self._engine.get_tokenizer().chat_template:
                outputs = self._engine.generate(prompts, sampling, use_tqdm=False)
            else:
                chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
                outputs = self._engine.chat(
                    chats, sampling, use_tqdm=False, chat_template_kwargs=self._template_options
                )
            results.update(zip(some, outputs, strict=True))
        return [results[at] for at in range(len(requests))]

    def _sampling(self, request: Request) -> Any:
        from vllm import SamplingParams

        spec = self._config.watermark
        return SamplingParams(
            temperature=request.temperature,
            top_p=self._config.top_p,
            presence_penalty=self._config.presence_penalty,
            max_tokens=request.max_new_tokens,
            min_tokens=request.max_new_tokens if request.continues else 0,
            seed=request.seed,
            extra_args={"watermark": dataclasses.asdict(spec)} if spec and request.watermark else None,
        )


def _window(config: GeneratorConfig) -> int:
    """vLLM refuses a length that the model has no positions for."""
    settings = model_settings(config)
    return int(min(_LONGEST, settings.get("max_position_embeddings") or settings.get("n_positions") or _LONGEST))
