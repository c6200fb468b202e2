"""Pretrained sentence encoders from the Hugging Face hub, through transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from torch import Tensor, nn

from viewfuse.errors import InputError, require_extra
from viewfuse.runtime import is_exporting

DEFAULT_SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 128


@contextmanager
def _fetching(name: str) -> Iterator[Any]:
    require_extra(f"the sentence encoder {name}", "transformers")
    import transformers

    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot get {name} ({str(error).splitlines()[0][:160]}). Set text.encoder to a model "
            'on the hub or in a folder, or to "none".'
        ) from error


@cache
def fetch_description(name: str) -> tuple[dict[str, Any], str]:
    """Its configuration and its tokenizer, from which a run can build it again offline."""
    with _fetching(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).to_dict()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return config | {"_name_or_path": ""}, tokenizer.backend_tokenizer.to_str()


class SentenceEncoder(nn.Module):
    """The mean of the tokens' last states. It takes ids plus one, so that zero is padding."""

    def __init__(self, name: str, config: dict[str, Any], pretrained: bool) -> None:
        super().__init__()
        with _fetching(name) as transformers:
            models, options = transformers.AutoModel, {"trust_remote_code": False}
            if pretrained:
                self.net = models.from_pretrained(name, **options).float()
            else:
                described = transformers.AutoConfig.for_model(**config)
                self.net = models.from_config(described, **options).float()

    def forward(self, tokens: Tensor) -> Tensor:
        if not is_exporting():
            tokens = tokens[:, : max(int(tokens.count_nonzero(1).max()), 1)]
        mask = (tokens > 0).long()
        states = self.net((tokens - 1).clamp_min(0), attention_mask=mask).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)
