"""Hugging Face's Trainer."""
from typing import Any

from common import Steps, language_model, samples
from transformers import Trainer, TrainerCallback, TrainingArguments

steps = Steps()


class Timer(TrainerCallback):  # type: ignore[misc]
    def on_step_end(self, *_: Any, **__: Any) -> None:
        steps.end_one()


arguments = TrainingArguments("output", use_cpu=True, ddp_backend="gloo", per_device_train_batch_size=1,
                              num_train_epochs=1, optim="sgd", learning_rate=0.01, save_strategy="no",
                              report_to="none", disable_tqdm=True)
trainer = Trainer(language_model(), arguments, train_dataset=samples(), callbacks=[Timer()])
steps.print(trainer.train().training_loss)
