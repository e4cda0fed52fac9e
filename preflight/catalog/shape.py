"""A transformer's dimensions, and the parameters that follow from them."""

from preflight.core.records import dataclass


@dataclass(frozen=True)
class Shape:
    """Each field has the name of its `model.*` fact."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    vocab: int
    gated: bool = True
    tied: bool = False
    kind: str = "decoder"
    decoder_layers: int = 0
    experts: int = 0
    active_experts: int = 0

    @property
    def depth(self) -> int:
        return self.layers + self.decoder_layers

    @property
    def attention_blocks(self) -> int:
        """A decoder layer after an encoder attends twice."""
        return self.layers + 2 * self.decoder_layers

    @property
    def query_width(self) -> int:
        return self.heads * self.head_dim

    @property
    def kv_width(self) -> int:
        return self.kv_heads * self.head_dim

    @property
    def embedding_params(self) -> int:
        return self.vocab * self.hidden * (1 if self.tied else 2)

    @property
    def params(self) -> int:
        """Leaves out biases and learned positions, which are under 1% of any large model."""
        attention = 2 * self.hidden * (self.query_width + self.kv_width) + self.hidden
        feed_forward = (3 if self.gated else 2) * self.hidden * self.ffn * max(1, self.experts)
        router_and_norm = self.hidden * (self.experts + 1)
        layers = self.attention_blocks * attention + self.depth * (feed_forward + router_and_norm)
        return layers + self.embedding_params + self.hidden
