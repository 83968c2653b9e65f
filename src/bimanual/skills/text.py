"""Instructions as vectors, by any text model that `transformers` loads."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from bimanual.files import InputError


def embed(encoder: str, texts: Sequence[str]) -> np.ndarray:
    """Unit vectors: CLIP's own text features, or else the mean of the last layer. `encoder` is a name or a folder."""
    (tokenizer, model), rows = _loaded(encoder), []
    for text in texts:  # one at a time, since not every tokenizer can pad
        tokens = tokenizer(text, return_tensors="pt", truncation=True)["input_ids"]
        with torch.no_grad():
            if hasattr(model, "get_text_features"):
                rows.append(model.get_text_features(input_ids=tokens).pooler_output[0])
            else:
                rows.append(model(input_ids=tokens).last_hidden_state[0].mean(0))
    return torch.nn.functional.normalize(torch.stack(rows).float()).numpy()


@cache
def _loaded(encoder: str) -> tuple[Any, Any]:
    import transformers  # it takes seconds

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(encoder, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder '{encoder}' cannot be loaded: {str(error).splitlines()[0]} "
            "Give a Hugging Face model's name or folder. Its first use needs the network."
        ) from None
    return tokenizer, model.get_encoder() if model.config.is_encoder_decoder else model
