"""Lightning's data-parallel strategy."""
import os

import lightning
import torch
from common import Steps, language_model, samples

steps = Steps()


class Module(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = language_model()

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        steps.end_one()
        self.log("loss", loss := self.model(**batch).loss, sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.001)


trainer = lightning.Trainer(accelerator="cpu", devices=int(os.environ["WORLD_SIZE"]), strategy="ddp",
                            max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Module(), torch.utils.data.DataLoader(samples()))
steps.print(trainer.callback_metrics["loss"].item())
