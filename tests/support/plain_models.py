"""InternLM2 and Grok-1, which transformers lacks, written out from their published descriptions.

Each is one uncached pass over the model's tensors, and shares no code with radixq.
"""

import json

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from tests.support.tiny_models import DECODER, TEXT_TEMPLATE, byte_tokenizer, draw_weights

SIZES = {key: value for key, value in DECODER.items() if key != "head_dim"}
SIZES |= {"hidden_size": 96, "num_attention_heads": 6, "rms_norm_eps": 1e-5}


class PlainModel:
    """Stands in for `Reference`, for text."""

    def __init__(self, folder, dtype=torch.float32, device="cpu"):
        self.config = json.loads((folder / "config.json").read_text())
        stored = load_file(folder / "model.safetensors")
        self.weights = {name: tensor.to(device, dtype) for name, tensor in stored.items()}
        self.device = device

    @classmethod
    def save(cls, folder, **changes):
        config = cls.CONFIG | changes
        weights = {name: torch.empty(shape) for name, shape in cls.shapes(config)}
        torch.manual_seed(0)
        draw_weights(weights.items())
        save_file(weights, folder / "model.safetensors")
        byte_tokenizer(TEXT_TEMPLATE).save_pretrained(folder)
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def logprobs(self, prompt, answer, pixel_values=None):
        logits = self.logits(torch.tensor([*prompt, *answer[:-1]], device=self.device))
        return logits[len(prompt) - 1 :].float().log_softmax(-1).cpu()

    def linear(self, x, name):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, x, name):
        wide = x.float()
        wide = wide / (wide.square().mean(-1, keepdim=True) + self.config["rms_norm_eps"]).sqrt()
        return self.weights[name] * wide.to(x.dtype)

    def attend(self, queries, keys, values, score):
        """Tensors are `[tokens, heads, head_dim]`. `score` maps query-key products to scores."""
        tokens, heads, dim = queries.shape
        frequencies = self.config.get("rope_theta", 1e4) ** (-torch.arange(0, dim, 2) / dim)
        angles = (torch.arange(tokens)[:, None, None] * frequencies).to(self.device)

        def rotated(x):
            turned = torch.complex(*x.float().chunk(2, -1)) * torch.exp(1j * angles)
            return torch.cat([turned.real, turned.imag], -1).to(x.dtype)

        keys, values = (
            x.repeat_interleave(heads // x.shape[1], 1) for x in (rotated(keys), values)
        )
        scores = score(torch.einsum("qhd,khd->hqk", rotated(queries), keys).float())
        future = torch.ones(tokens, tokens, device=self.device).triu(1).bool()
        weights = scores.masked_fill(future, -torch.inf).softmax(-1).to(values.dtype)
        return torch.einsum("hqk,khd->qhd", weights, values).flatten(1)


def _sizes(config):
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    return hidden, config["intermediate_size"], hidden // heads, config["num_key_value_heads"]


class InternLM2(PlainModel):
    CONFIG = SIZES | {
        "architectures": ["InternLM2ForCausalLM"],
        "model_type": "internlm2",
        "auto_map": {"AutoConfig": "configuration_internlm2.InternLM2Config"},
        "bias": False,
        "hidden_act": "silu",
        "rope_theta": 1_000_000,
        "rope_scaling": {"type": "dynamic", "factor": 2.0},  # idle within the trained length
        "tie_word_embeddings": False,
    }

    @staticmethod
    def shapes(config):
        hidden, mlp, dim, kv_heads = _sizes(config)
        yield "model.tok_embeddings.weight", (config["vocab_size"], hidden)
        yield "model.norm.weight", (hidden,)
        yield "output.weight", (config["vocab_size"], hidden)
        for layer in range(config["num_hidden_layers"]):
            for name, shape in {
                "attention_norm": (hidden,),
                "attention.wqkv": (hidden + 2 * kv_heads * dim, hidden),
                "attention.wo": (hidden, hidden),
                "ffn_norm": (hidden,),
                "feed_forward.w1": (mlp, hidden),
                "feed_forward.w3": (mlp, hidden),
                "feed_forward.w2": (hidden, mlp),
            }.items():
                yield f"model.layers.{layer}.{name}.weight", shape

    def logits(self, ids):
        x = self.weights["model.tok_embeddings.weight"][ids]
        for layer in range(self.config["num_hidden_layers"]):
            prefix = f"model.layers.{layer}."
            x = x + self.attention(self.norm(x, prefix + "attention_norm.weight"), prefix)
            h, prefix = self.norm(x, prefix + "ffn_norm.weight"), prefix + "feed_forward."
            x = x + self.linear(
                F.silu(self.linear(h, prefix + "w1")) * self.linear(h, prefix + "w3"), prefix + "w2"
            )
        return self.linear(self.norm(x, "model.norm.weight"), "output")

    def attention(self, x, prefix):
        _, _, dim, kv_heads = _sizes(self.config)
        groups = self.linear(x, prefix + "attention.wqkv").view(len(x), kv_heads, -1, dim)
        qkv = groups[:, :, :-2].flatten(1, 2), groups[:, :, -2], groups[:, :, -1]
        return self.linear(self.attend(*qkv, lambda s: s / dim**0.5), prefix + "attention.wo")


GROK = SIZES | {
    "num_experts_per_tok": 2,
    "embedding_multiplier_scale": 7.8,
    "output_multiplier_scale": 0.577,
}


class Grok(PlainModel):
    """The conversion that keeps xAI's names."""

    CONFIG = GROK | {
        "architectures": ["Grok1ModelForCausalLM"],
        "model_type": "grok-1",
        "auto_map": {"AutoConfig": "configuration_grok1.Grok1Config"},
        "num_experts": 4,
        "attn_output_multiplier": 0.3,
        "max_attn_value": 4.0,
        "tie_word_embeddings": True,
    }
    SCALE, ATTENTION, MOE = "scale", "attn", "moe_block"
    GATE, UP, DOWN = "linear", "linear_v", "linear_1"

    @classmethod
    def shapes(cls, config):
        hidden, mlp, dim, kv_heads = _sizes(config)
        experts = config.get("num_experts") or config["num_local_experts"]
        yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
        yield f"model.norm.{cls.SCALE}", (hidden,)
        if not config.get("tie_word_embeddings"):
            yield "lm_head.weight", (config["vocab_size"], hidden)
        for layer in range(config["num_hidden_layers"]):
            prefix = f"model.layers.{layer}."
            for norm in ("pre_attn", "post_attn", "pre_moe", "post_moe"):
                yield f"{prefix}{norm}_norm.{cls.SCALE}", (hidden,)
            for name in "qkvo":
                rows = kv_heads * dim if name in "kv" else hidden
                yield f"{prefix}{cls.ATTENTION}.{name}_proj.weight", (rows, hidden)
            yield f"{prefix}{cls.MOE}.gate.weight", (experts, hidden)
            for expert in range(experts):
                for name in (cls.GATE, cls.UP, cls.DOWN):
                    shape = (hidden, mlp) if name == cls.DOWN else (mlp, hidden)
                    yield f"{prefix}{cls.MOE}.experts.{expert}.{name}.weight", shape

    def logits(self, ids):
        config, embeddings = self.config, self.weights["model.embed_tokens.weight"]
        x = embeddings[ids] * config["embedding_multiplier_scale"]
        for layer in range(config["num_hidden_layers"]):
            prefix = f"model.layers.{layer}."
            for kind, block in (("attn", self.attention), ("moe", self.moe)):
                added = block(self.norm(x, f"{prefix}pre_{kind}_norm.{self.SCALE}"), prefix)
                x = x + self.norm(added, f"{prefix}post_{kind}_norm.{self.SCALE}")
        head = self.weights.get("lm_head.weight", embeddings)
        return self.norm(x, f"model.norm.{self.SCALE}") @ head.T * config["output_multiplier_scale"]

    def attention(self, x, prefix):
        prefix, dim = f"{prefix}{self.ATTENTION}.", _sizes(self.config)[2]
        scale = self.config.get("attn_output_multiplier", dim**-0.5)
        cap = self.config.get("max_attn_value", 30)
        parts = (self.linear(x, f"{prefix}{name}_proj").view(len(x), -1, dim) for name in "qkv")
        attended = self.attend(*parts, lambda s: cap * (s * scale / cap).tanh())
        return self.linear(attended, prefix + "o_proj")

    def moe(self, x, prefix):
        """Every expert computes every token, with a weight of 0 where it was not chosen."""
        prefix += f"{self.MOE}."
        routing = self.linear(x, prefix + "gate").float().softmax(-1)
        chosen = routing.topk(self.config["num_experts_per_tok"])
        routing = torch.zeros_like(routing).scatter(1, chosen.indices, chosen.values).to(x.dtype)
        total = 0
        for expert, weight in enumerate(routing.T):
            own = f"{prefix}experts.{expert}."
            gate = F.gelu(self.linear(x, own + self.GATE), approximate="tanh")
            inner = gate * self.linear(x, own + self.UP)
            total = total + weight[:, None] * self.linear(inner, own + self.DOWN)
        return total


class GrokAsMixtral(Grok):
    """The conversion that has Mixtral's names and model type."""

    CONFIG = GROK | {
        "architectures": ["Grok1ForCausalLM"],
        "model_type": "mixtral",
        "num_local_experts": 4,
        "rope_theta": 10_000.0,
    }
    SCALE, ATTENTION, MOE = "weight", "self_attn", "block_sparse_moe"
    GATE, UP, DOWN = "w1", "w3", "w2"


PLAIN_MODELS = {"internlm2": InternLM2, "grok": Grok, "grok-as-mixtral": GrokAsMixtral}
