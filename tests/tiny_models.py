"""Real architectures at a tiny size, with random weights."""

from types import SimpleNamespace

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers


def train_tokenizer(texts, size):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    specials = ["<s>", "<pad>", "</s>"]
    core.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=size, special_tokens=specials, initial_alphabet=alphabet)
    )
    core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", pad_token="<pad>", eos_token="</s>", model_max_length=512
    )
    tokenizer.chat_template = "<s>{{ messages[0]['content'] }}\nReply:"
    return tokenizer


def save_tiny_models(folder, texts, vocabulary=2000, width=32):
    tokenizer = train_tokenizer(texts, vocabulary)
    size = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    }
    encoder = size | {
        "max_position_embeddings": 514,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    }
    lively = encoder | {"initializer_range": 0.3}
    classifier, roberta = transformers.RobertaForSequenceClassification, transformers.RobertaConfig
    torch.manual_seed(0)
    made = {
        "encoder": transformers.RobertaForMaskedLM(roberta(**encoder)),
        "reranker": classifier(roberta(**lively, num_labels=1)),
        "detector": classifier(roberta(**lively, id2label={0: "Fake", 1: "Real"})),
        "unlabelled": classifier(roberta(**encoder)),
        "generator": transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**size, bos_token_id=0, pad_token_id=1, eos_token_id=2, initializer_range=0.3)
        ),
        "seq2seq": transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                vocab_size=vocabulary,
                d_model=width,
                d_ff=64,
                d_kv=16,
                num_layers=1,
                num_heads=2,
                pad_token_id=1,
                eos_token_id=2,
                decoder_start_token_id=1,
            )
        ),
    }
    for name, model in made.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return SimpleNamespace(**{name: str(folder / name) for name in made})
