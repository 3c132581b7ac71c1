"""A vLLM engine."""

import os
from collections import Counter
from collections.abc import Sequence

from rayrag.config.schema import GeneratorConfig
from rayrag.generation.protocol import Request
from rayrag.models.checkpoint import model_folder


class VllmGenerator:
    def __init__(self, config: GeneratorConfig, gpus: int = 1, gpu_share: float = 0.9) -> None:
        """`gpu_share` is the part of each card's memory that this engine may take."""
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        # The engine then lives in this process, and frees its card when the process ends.
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        from vllm import LLM

        self._config = config
        options = dict(config.options)
        self._template_options = options.pop("chat_template_kwargs", None)
        defaults = {
            "dtype": config.dtype,
            "tensor_parallel_size": gpus,
            # Inside a placement group vLLM would choose Ray, and ask again for the GPUs that this actor holds.
            "distributed_executor_backend": "mp" if gpus > 1 else "uni",
            "gpu_memory_utilization": gpu_share,
            "max_model_len": 4096,
            "enable_prefix_caching": True,
            "generation_config": "vllm",  # not the checkpoint's own sampling defaults
        }
        self._engine = LLM(str(model_folder(config.model, config.revision)), **(defaults | options))
        self.usage: Counter[str] = Counter()

    def generate(self, requests: Sequence[Request]) -> list[str]:
        from vllm import SamplingParams

        sampling = [
            SamplingParams(
                temperature=request.temperature,
                top_p=self._config.top_p,
                presence_penalty=self._config.presence_penalty,
                max_tokens=request.max_new_tokens,
                seed=request.seed,
            )
            for request in requests
        ]
        chats = [[{"role": "user", "content": request.prompt}] for request in requests]
        results = self._engine.chat(chats, sampling, use_tqdm=False, chat_template_kwargs=self._template_options)
        for result in results:
            self.usage.update(
                prompt_tokens=len(result.prompt_token_ids), completion_tokens=len(result.outputs[0].token_ids)
            )
        return [result.outputs[0].text for result in results]
