import threading

import pytest
import torch
import transformers

from rayrag.config.schema import DetectorConfig, GeneratorConfig
from rayrag.detection.detectors import load_scorer
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request
from rayrag.models.cores import in_teams, team_count


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def llama(**settings):
    size = {"vocab_size": 8, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**size, **settings))


def test_teams_run_at_once_and_give_the_cores_back(cores):
    cores(4)
    meeting = threading.Barrier(2, timeout=30)

    def work(batch):
        meeting.wait()
        return batch, torch.get_num_threads(), torch.is_inference_mode_enabled()

    assert in_teams([llama()], work, range(6)) == [(batch, 2, True) for batch in range(6)]
    later = []
    (thread := threading.Thread(target=lambda: later.append(torch.get_num_threads()))).start()
    thread.join()
    assert later == [4]


def test_a_model_that_rewrites_its_frequencies_runs_one_batch_at_a_time(cores):
    cores(2)
    dynamic = llama(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    assert (team_count([llama()], 8), team_count([llama(), dynamic], 8)) == (2, 1)


@pytest.mark.parametrize(("name", "kind"), [("detector", "classifier"), ("generator", "fast-detectgpt")])
def test_scores_do_not_depend_on_the_cores(cores, tiny_models, name, kind):
    scorer = load_scorer(DetectorConfig(model=getattr(tiny_models, name), kind=kind, dtype="float32", llm_label=0))
    texts = [f"The river {at} floods the town. " * (20 + at % 30) for at in range(300)]
    found = [(cores(count), scorer.score(texts))[1] for count in (1, 2)]
    assert found[1] == pytest.approx(found[0], abs=1e-4)


def test_replies_do_not_depend_on_the_cores(cores, tiny_models):
    generator = load_generator(GeneratorConfig(model=tiny_models.generator, dtype="float32"))
    requests = [Request("Who built the bridge? " * (1 + at % 7), at, 8, 0.7) for at in range(37)]
    alone, shared = [(cores(count), generator.generate(requests))[1] for count in (1, 3)]
    assert shared == alone and len(set(alone)) > 30
