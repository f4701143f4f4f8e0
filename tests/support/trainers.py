"""Run by torchrun: train with Lightning and with Trainer, stop and resume, and note the batches that each step saw."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import lightning
import torch
import transformers

import vidray

OUT = Path(sys.argv[2])
seen = []


class Stopped(Exception):
    """All that a run had in memory is thrown away, as by a kill."""


def new_loader():
    options = {"size": 8, "sequence_length": 2, "dtype": "float32", "clips_per_video": 3, "device": "cpu", "workers": 1}
    return vidray.Loader(sys.argv[1], 2, shuffle=True, jitter=True, **options)


def step(net, batch, stop_after):
    if len(seen) == stop_after:
        raise Stopped
    seen.append([batch[name].tolist() for name in ("video_ids", "views", "is_padding", "frame_numbers")])
    return net(batch["frames"].flatten(1)).square().mean() * 1e-6


def with_lightning(loader, folder, stop_after, checkpoint):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(384, 1)

        def training_step(self, batch):
            assert batch.frames.dtype == torch.bfloat16
            return step(self.net, vars(batch), stop_after)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    saving = lightning.pytorch.callbacks.ModelCheckpoint
    callbacks = [
        saving(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        saving(folder, "{epoch}", save_top_k=-1),
    ]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", precision="bf16-true", max_epochs=2, callbacks=callbacks, **quiet
    )
    trainer.fit(Module(), loader, ckpt_path=checkpoint and folder / f"{checkpoint}.ckpt")


def with_trainer(loader, folder, stop_after, checkpoint):
    class VideoTrainer(transformers.Trainer):
        def get_train_dataloader(self):
            return loader.to_torch()

        def get_resumed_dataloader(self, dataloader, num_batches):
            dataloader.load_state_dict(dataloader.state_dict() | {"epoch": int(self.state.epoch), "step": num_batches})
            return dataloader

        def compute_loss(self, model, inputs, **_):
            return step(model, inputs, stop_after)

    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=2, save_steps=1, use_cpu=True, ddp_backend="gloo", report_to=[], disable_tqdm=True
    )
    VideoTrainer(torch.nn.Linear(384, 1), arguments).train(checkpoint and str(folder / checkpoint))


def main():
    runs = {}
    # An epoch has three steps. Each stop comes in the step after its checkpoint.
    for train, checkpoints in (
        (with_lightning, {"step=4": 4, "step=3": 3, "epoch=0": 3}),
        (with_trainer, {"checkpoint-4": 4, "checkpoint-3": 3}),
    ):
        folder = OUT / train.__name__
        with new_loader() as loader:
            train(loader, folder / "whole", None, None)
        runs[train.__name__] = {"whole": seen.copy()}
        seen.clear()
        with new_loader() as loader, suppress(Stopped):
            train(loader, folder, 5, None)
        before = seen.copy()
        for checkpoint, steps in checkpoints.items():
            seen[:] = before[:steps]
            with new_loader() as loader:
                train(loader, folder, None, checkpoint)
            runs[train.__name__][checkpoint] = seen.copy()
        seen.clear()
    (OUT / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
