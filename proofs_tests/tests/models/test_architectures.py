"""Sound architectures from transformers and PEFT, built tiny from their configs, give no fault."""

import pytest

from nncheck.models import check_model

pytestmark = pytest.mark.external

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = SIZES | {"intermediate_size": 16, "vocab_size": 32}
DECODER = ENCODER | {"num_key_value_heads": 1, "head_dim": 8}
GPT = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": 32, "n_positions": 16}
BOTH = {"d_model": 16, "vocab_size": 32, "pad_token_id": 0} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2, "vocab_size": 32}
IMAGE = {"image_size": 16, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 8], "depths": [1, 1]}
MODELS = {
    "BertForMaskedLM": (ENCODER, "text"),
    "RobertaForSequenceClassification": (ENCODER, "text"),
    "DistilBertForMaskedLM": (SIZES | {"hidden_dim": 16, "vocab_size": 32}, "text"),
    "AlbertForMaskedLM": (ENCODER | {"embedding_size": 8}, "text"),
    "DebertaV2Model": (ENCODER, "text"),
    "GPT2LMHeadModel": (GPT, "text"),
    "GPTNeoXForCausalLM": (ENCODER, "text"),
    "LlamaForCausalLM": (DECODER, "text"),
    "MixtralForCausalLM": (DECODER | {"num_local_experts": 2}, "text"),
    "Gemma2ForCausalLM": (DECODER, "text"),
    "MambaForCausalLM": ({"hidden_size": 16, "num_hidden_layers": 1, "vocab_size": 32}, "text"),
    "T5ForConditionalGeneration": (T5, "translation"),
    "BartForConditionalGeneration": (BOTH, "translation"),
    "WhisperForConditionalGeneration": (BOTH | {"max_source_positions": 4}, "speech"),
    "ViTForImageClassification": (SIZES | IMAGE | {"intermediate_size": 16}, "image"),
    "ResNetForImageClassification": (STAGES | {"embedding_size": 8}, "image"),
    "ConvNextModel": (STAGES | {"num_stages": 2}, "image"),
}
ADAPTERS = {
    "lora": ("LoraConfig", {"target_modules": ["q_proj", "v_proj"], "lora_dropout": 0.1}),
    "dora": ("LoraConfig", {"target_modules": ["q_proj"], "use_dora": True}),
    "ia3": ("IA3Config", {}),
    "prompt": ("PromptTuningConfig", {"num_virtual_tokens": 2}),
    "prefix": ("PrefixTuningConfig", {"num_virtual_tokens": 2}),
    "p-tuning": ("PromptEncoderConfig", {"num_virtual_tokens": 2, "encoder_hidden_size": 8}),
}


def build(name):
    import transformers

    kind = getattr(transformers, name)
    return kind(kind.config_class(**MODELS[name][0]))


def feed(torch, kind):
    ids = torch.arange(3, 15).reshape(2, 6)
    inputs = {
        "text": {"input_ids": ids},
        "translation": {"input_ids": ids, "decoder_input_ids": ids},
        "speech": {
            "input_features": torch.arange(1280.0).sin().reshape(2, 80, 8),
            "decoder_input_ids": ids,
        },
        "image": {"pixel_values": torch.arange(1536.0).sin().reshape(2, 3, 16, 16)},
    }[kind]
    return lambda model: model(**inputs)


@pytest.mark.parametrize("name", MODELS)
def test_a_transformers_model_has_no_fault(torch, name):
    report = check_model(lambda: build(name), feed(torch, MODELS[name][1]), to="bfloat16")
    assert "training-state" in report.checks


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_peft_model_has_no_fault(torch, name):
    import peft

    def factory():
        kind, options = ADAPTERS[name]
        config = getattr(peft, kind)(task_type="CAUSAL_LM", **options)
        return peft.get_peft_model(build("LlamaForCausalLM"), config)

    assert "training-state" in check_model(factory, feed(torch, "text"), to="bfloat16").checks
