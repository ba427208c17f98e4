"""A training loop under accelerate."""
import torch
from accelerate import Accelerator
from common import Steps, language_model, samples

accelerator, model, steps = Accelerator(cpu=True), language_model(), Steps()
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.001),
                                               torch.utils.data.DataLoader(samples()))
for batch in loader:
    optimizer.zero_grad()
    accelerator.backward(loss := model(**batch).loss)
    optimizer.step()
    steps.end_one()
steps.print(accelerator.reduce(loss.detach(), "mean").item())
accelerator.end_training()
