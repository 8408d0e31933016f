"""Which models are exported, by which exporter, in which types."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.oracle.tool import TOOLCHAIN

CACHE_DIRECTORY = TOOLCHAIN / "exports-cache"
REFERENCE_VARIANT = "float32"
HALF_DTYPES = ("float16", "bfloat16")
# A variant is a type, and optionally one of these suffixes.
FLOAT32_HEAD = "-float32-head"
WEIGHTLESS = "-weightless"

Config = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """A transformers model: a tiny configuration with seeded weights, or a pretrained checkpoint."""

    architecture: str
    auto_class: str
    config: Config = field(default_factory=dict)
    checkpoint: str | None = None


@dataclass(frozen=True)
class Recipe:
    source: Source
    exporter: str
    variants: tuple[str, ...] = HALF_DTYPES

    @property
    def name(self) -> str:
        return f"{self.source.architecture}{'-pretrained' if self.source.checkpoint else ''}-{self.exporter}"

    @property
    def directory(self) -> Path:
        """Contains a directory for each component, with VARIANT.onnx, float32.onnx and a sample."""
        return CACHE_DIRECTORY / self.name

    def list_exports(self) -> list[Export]:
        components = sorted(self.directory.iterdir())
        return [Export(self, component.name, variant) for component in components for variant in self.variants]


@dataclass(frozen=True)
class Export:
    """One half-precision file in the cache."""

    recipe: Recipe
    component: str
    variant: str

    @property
    def name(self) -> str:
        return f"{self.recipe.name}/{self.component}/{self.variant}"

    @property
    def path(self) -> Path:
        return CACHE_DIRECTORY / f"{self.name}.onnx"

    @property
    def dtype(self) -> str:
        return get_variant_dtype(self.variant)


def get_variant_dtype(variant: str) -> str:
    return variant.partition("-")[0]


_LAYERS: Config = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
_TEXT: Config = _LAYERS | {"vocab_size": 128, "max_position_embeddings": 64}
_TOKENS: Config = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_DECODER: Config = _TEXT | _TOKENS | {"num_key_value_heads": 1, "head_dim": 16, "tie_word_embeddings": False}
_IMAGE: Config = _LAYERS | {"image_size": 16, "patch_size": 4}
_EXPERTS: Config = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LATENT_ATTENTION: Config = {
    "num_key_value_heads": 2,
    "kv_lora_rank": 16,
    "q_lora_rank": 16,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 16,
    "v_head_dim": 16,
}
_GROUPED_EXPERTS: Config = {"n_routed_experts": 4, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1}
_ENCODER_DECODER: Config = _TOKENS | {
    "vocab_size": 128,
    "d_model": 32,
    "decoder_start_token_id": 1,
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 64 for side in ("encoder", "decoder")},
}


def _make_decoder(architecture: str, **config: object) -> Source:
    return Source(architecture, "AutoModelForCausalLM", _DECODER | config)


LLAMA = _make_decoder("llama")
QWEN3 = _make_decoder("qwen3")
GEMMA = _make_decoder("gemma")
GEMMA2 = _make_decoder("gemma2", sliding_window=4, query_pre_attn_scalar=16)
GEMMA3 = _make_decoder("gemma3_text", sliding_window=4, query_pre_attn_scalar=16)
GEMMA4 = Source(
    "gemma4",
    "AutoModelForImageTextToText",
    {
        "text_config": _DECODER
        | {"global_head_dim": 16, "sliding_window": 4, "vocab_size_per_layer_input": 128, "tie_word_embeddings": True}
        | {"hidden_size_per_layer_input": 8, "layer_types": ["sliding_attention", "full_attention"]},
        "vision_config": _LAYERS
        | {"num_key_value_heads": 2, "head_dim": 16, "patch_size": 2, "position_embedding_size": 16},
        "image_token_id": 127,
    },
)
PHI3 = _make_decoder("phi3", original_max_position_embeddings=64)
OLMO2 = _make_decoder("olmo2")
MIXTRAL = _make_decoder("mixtral", num_local_experts=4, num_experts_per_tok=2)
QWEN3_MOE = _make_decoder("qwen3_moe", num_experts=4, **_EXPERTS)
DEEPSEEK_V2 = _make_decoder(
    "deepseek_v2", topk_method="group_limited_greedy", **_EXPERTS, **_LATENT_ATTENTION, **_GROUPED_EXPERTS
)
DEEPSEEK_V3 = _make_decoder("deepseek_v3", **_EXPERTS, **_LATENT_ATTENTION, **_GROUPED_EXPERTS)
GPT_OSS = _make_decoder("gpt_oss", num_local_experts=4, num_experts_per_tok=2, sliding_window=4)
QWEN3_NEXT = _make_decoder(
    "qwen3_next",
    num_experts=4,
    shared_expert_intermediate_size=16,
    layer_types=["linear_attention", "full_attention"],
    linear_key_head_dim=16,
    linear_value_head_dim=16,
    linear_num_key_heads=2,
    linear_num_value_heads=2,
    **_EXPERTS,
)
GPT2 = Source("gpt2", "AutoModelForCausalLM", _TOKENS | {"vocab_size": 128, "n_embd": 32, "n_layer": 2, "n_head": 2})
GPT_NEOX = Source("gpt_neox", "AutoModelForCausalLM", _TEXT | _TOKENS)
MAMBA2 = Source(
    "mamba2",
    "AutoModelForCausalLM",
    {"vocab_size": 128, "hidden_size": 32, "num_hidden_layers": 2, "tie_word_embeddings": False}
    | {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 8, "chunk_size": 4},
)
BERT = Source("bert", "AutoModel", _TEXT)
ROBERTA = Source("roberta", "AutoModel", _TEXT)
DISTILBERT = Source(
    "distilbert", "AutoModel", {"vocab_size": 128, "dim": 32, "hidden_dim": 128, "n_layers": 2, "n_heads": 2}
)
T5 = Source(
    "t5",
    "AutoModelForSeq2SeqLM",
    {"vocab_size": 128, "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2},
)
BART = Source("bart", "AutoModelForSeq2SeqLM", _ENCODER_DECODER | {"max_position_embeddings": 64})
WHISPER = Source(
    "whisper",
    "AutoModelForSpeechSeq2Seq",
    _ENCODER_DECODER | {"num_mel_bins": 8, "max_source_positions": 16, "max_target_positions": 32},
)
VIT = Source("vit", "AutoModel", _IMAGE)
DINOV2 = Source("dinov2", "AutoModel", _IMAGE | {"mlp_ratio": 2})
MOBILENET_V2 = Source("mobilenet_v2", "AutoModel", {"image_size": 32, "depth_multiplier": 0.25})
RESNET = Source("resnet", "AutoModel", {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]})
CONVNEXT = Source("convnext", "AutoModel", {"num_stages": 2, "hidden_sizes": [16, 32], "depths": [1, 1]})

WHISPER_TINY = Source("whisper", "AutoModelForSpeechSeq2Seq", checkpoint="openai/whisper-tiny")
BERT_BASE = Source("bert", "AutoModel", checkpoint="google-bert/bert-base-uncased")
VIT_BASE = Source("vit", "AutoModel", checkpoint="google/vit-base-patch16-224")

RECIPES = [
    *(Recipe(source, "mobius") for source in (LLAMA, QWEN3, GEMMA, GEMMA2, GEMMA3, PHI3, OLMO2, GPT2, GPT_NEOX)),
    *(Recipe(source, "mobius") for source in (MIXTRAL, QWEN3_MOE, DEEPSEEK_V2, DEEPSEEK_V3, GPT_OSS, QWEN3_NEXT)),
    *(Recipe(source, "mobius") for source in (MAMBA2, BERT, DISTILBERT, T5, BART, WHISPER, DINOV2, GEMMA4)),
    Recipe(VIT, "mobius", (*HALF_DTYPES, f"float16{WEIGHTLESS}")),
    # This exporter crashes on bfloat16 attention.
    *(Recipe(source, "torchscript", ("float16",)) for source in (BERT, ROBERTA, DISTILBERT, VIT, LLAMA, GPT2)),
    *(Recipe(source, "torchscript") for source in (RESNET, CONVNEXT)),
    Recipe(LLAMA, "dynamo", (*HALF_DTYPES, *(half + FLOAT32_HEAD for half in HALF_DTYPES))),
    *(Recipe(source, "dynamo") for source in (GEMMA, BERT, VIT, RESNET, MOBILENET_V2)),
    Recipe(WHISPER_TINY, "mobius"),
    Recipe(BERT_BASE, "torchscript", ("float16",)),
    Recipe(VIT_BASE, "mobius", ("float16",)),
]
