"""Run by torchrun: train with Lightning and with Trainer, be killed and resume, and note the batch of each step."""

import itertools
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import lightning
import torch
from transformers import Trainer, TrainingArguments

import vidray

OUT = Path(sys.argv[2])
RUNS = itertools.count()
RANK = int(os.environ["RANK"])
STEPS = OUT / f"steps-{RANK}.jsonl"


def new_loader():
    options = {"size": 8, "sequence_length": 2, "dtype": "float32", "clips_per_video": 3, "device": "cpu", "workers": 1}
    return vidray.Loader(sys.argv[1], 2, shuffle=True, jitter=True, **options)


def seen():
    return [json.loads(line) for line in STEPS.read_text().splitlines()]


def step(net, batch, stop_after):
    if len(seen()) == stop_after:
        torch.distributed.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    with STEPS.open("a") as steps:
        names = ("video_ids", "views", "is_padding", "frame_numbers")
        print(json.dumps([batch[name].tolist() for name in names]), file=steps)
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
    class VideoTrainer(Trainer):
        def get_train_dataloader(self):
            return loader.to_torch()

        def get_resumed_dataloader(self, dataloader, num_batches):
            dataloader.load_state_dict(dataloader.state_dict() | {"epoch": int(self.state.epoch), "step": num_batches})
            return dataloader

        def compute_loss(self, model, inputs, **_):
            return step(model, inputs, stop_after)

    arguments = TrainingArguments(
        folder, num_train_epochs=2, save_steps=1, use_cpu=True, ddp_backend="gloo", report_to=[], disable_tqdm=True
    )
    VideoTrainer(torch.nn.Linear(384, 1), arguments).train(checkpoint and str(folder / checkpoint))


def in_a_new_process(train, folder, stop_after=None, checkpoint=None):
    """Give the batches that it saw. A fork spares the imports, and each pair of them is a process group of its own."""

    def run(meeting_file):
        with new_loader() as loader:
            torch.distributed.init_process_group("gloo", meeting_file.as_uri(), world_size=2, rank=RANK)
            train(loader, folder, stop_after, checkpoint)
        torch.distributed.barrier()

    STEPS.write_text("")
    process = multiprocessing.get_context("fork").Process(target=run, args=[OUT / f"group-{next(RUNS)}"])
    process.start()
    process.join()
    assert process.exitcode == (-signal.SIGKILL if stop_after else 0)
    return seen()


def main():
    runs = {}
    # An epoch has three steps. The kill comes in the sixth, after all these checkpoints.
    for train, checkpoints in (
        (with_lightning, {"step=4": 4, "step=3": 3, "epoch=0": 3}),
        (with_trainer, {"checkpoint-4": 4, "checkpoint-3": 3}),
    ):
        folder = OUT / train.__name__
        runs[train.__name__] = {"whole": in_a_new_process(train, folder / "whole")}
        before = in_a_new_process(train, folder, stop_after=5)
        for checkpoint, steps in checkpoints.items():
            runs[train.__name__][checkpoint] = before[:steps] + in_a_new_process(train, folder, checkpoint=checkpoint)
    (OUT / f"{RANK}.json").write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
