"""Text from a model whose layers transformers has split among the ranks. Its nine heads need three."""
from typing import Any

import torch
from common import Steps
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(MODEL, tp_plan="auto", dtype=torch.float32)
tokenizer, steps = AutoTokenizer.from_pretrained(MODEL), Steps()


def end_token(*_: Any) -> None:
    steps.end_one()


model.register_forward_hook(end_token)
tokens = model.generate(**tokenizer("The three largest cities of Europe are", return_tensors="pt"),
                        max_new_tokens=20, do_sample=False)
steps.print(tokenizer.decode(tokens[0]))
