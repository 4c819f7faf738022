"""The names of the huggingface suite. This imports no torch, so perfkit can tell which names it can build."""

from __future__ import annotations

import re
from typing import Any

Model = tuple[str, dict[str, Any]]  # the transformers class, and where its configuration differs from the default

_GPT2: Model = ("GPT2LMHeadModel", {})
_T5: Model = ("T5ForConditionalGeneration", {})
_BART_BASE = {"d_model": 768} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", 6), ("attention_heads", 12), ("ffn_dim", 3072))
}
SHORT_NAMES: dict[str, Model] = {
    "bert": ("BertForMaskedLM", {}),
    "albert": ("AlbertForMaskedLM", {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}),
    "distilbert": ("DistilBertForMaskedLM", {}),
    "gpt2": _GPT2,
    "t5": _T5,
    "bart": ("BartForConditionalGeneration", _BART_BASE),
    "llama": (
        "LlamaForCausalLM",
        {"hidden_size": 512, "intermediate_size": 1376, "num_hidden_layers": 4, "num_attention_heads": 8},
    ),
}
# The names in PyTorch's own huggingface suite that are not class names.
UPSTREAM_NAMES: dict[str, Model] = {
    "AllenaiLongformerBase": ("LongformerForMaskedLM", {"vocab_size": 50265, "max_position_embeddings": 4098}),
    "BigBird": ("BigBirdForMaskedLM", {"attention_type": "block_sparse"}),
    "CamemBert": ("CamembertForMaskedLM", {}),
    "DistillGPT2": (_GPT2[0], {"n_layer": 6}),
    "GoogleFnet": ("FNetForMaskedLM", {}),
    "T5Small": _T5,
    "YituTechConvBert": ("ConvBertForMaskedLM", {}),
}
# What the dynamo harness's configuration has besides. With the default one, 512 tokens overflow the positions.
IN_DYNAMO_HARNESS: dict[str, dict[str, Any]] = {
    "CamemBert": {"vocab_size": 32005, "max_position_embeddings": 514, "type_vocab_size": 1},
    "RobertaForCausalLM": {"pad_token_id": 0},
    "RobertaForQuestionAnswering": {"pad_token_id": 0},
}
REMOVED = ("Speech2Text2ForCausalLM",)  # in that suite, and no longer in transformers


def is_class_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]\w*(For[A-Z]\w*|Model)", name))
