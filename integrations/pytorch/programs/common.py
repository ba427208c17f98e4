"""What the four programs share. None of them knows of Sidelane."""
import json
import os
import statistics
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
STEPS = 6
TEXT = "A collective call is made by every process of a group, and each of them makes it in the same order. "


def language_model() -> torch.nn.Module:
    torch.manual_seed(0)
    model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(MODEL)
    return model.train()


def samples() -> list[dict[str, torch.Tensor]]:
    """One for each rank and step."""
    count, length = STEPS * int(os.environ["WORLD_SIZE"]), 32
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT * count * 2, return_tensors="pt").input_ids[0]
    return [{"input_ids": part, "labels": part} for part in tokens.split(length)[:count]]


class Steps:
    """The median step leaves out the start, which is the same with any back end."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def end_one(self) -> None:
        self.ends.append(time.perf_counter())

    def print(self, result: float | str) -> None:
        seconds = statistics.median(end - start for start, end in zip(self.ends, self.ends[1:]))
        if os.environ["RANK"] == "0":
            print("\nRESULT", json.dumps({"result": result, "seconds": seconds}), flush=True)
