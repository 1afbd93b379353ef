"""torchgmm's training loop, run through Lightning as its estimator runs it, but from a start that we can give."""

import logging

# The fastest of those tried on a CPU. A GPU takes far more at once.
BATCH_FRAMES = {"cpu": 4096, "cuda": 1 << 18}
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False, "enable_checkpointing": False}


def mixture(weights, means, variances):
    import torch
    from torchgmm.bayes.gmm import GaussianMixtureModel, GaussianMixtureModelConfig

    model = GaussianMixtureModel(GaussianMixtureModelConfig(*means.shape, "diag"))
    model.component_probs.copy_(torch.from_numpy(weights))
    model.means.copy_(torch.from_numpy(means))
    model.precisions_cholesky.copy_(torch.from_numpy(variances**-0.5))
    return model


def batches(frames, device="cpu"):
    import torch
    from torchgmm.base.data import DataLoader, collate_tensor, dataset_from_tensors

    dataset = dataset_from_tensors(torch.from_numpy(frames).to(device))
    return DataLoader(dataset, batch_size=BATCH_FRAMES[device], collate_fn=collate_tensor)


def train(model, batches, n_steps, device="cpu", should_stop=lambda: False):
    """`should_stop` is asked after each step. In batches a step takes two passes: one would give wrong variances."""
    from pytorch_lightning import Trainer
    from torchgmm.bayes.gmm.lightning_module import GaussianMixtureLightningModule

    passes = 1 if len(batches) == 1 else 2

    class Module(GaussianMixtureLightningModule):
        def nonparametric_training_epoch_end(self):
            super().nonparametric_training_epoch_end()
            self.trainer.should_stop = (self.current_epoch + 1) % passes == 0 and should_stop()

    logging.disable(logging.WARNING)
    module = Module(model, convergence_tolerance=0, is_batch_training=passes == 2)
    Trainer(max_epochs=passes * n_steps, accelerator=device, devices=1, **QUIET).fit(module, batches)
    return model


def mean_log_likelihood(model, frames):
    import torch

    pieces = torch.from_numpy(frames).split(BATCH_FRAMES["cpu"])
    return float(torch.cat([model(piece)[1] for piece in pieces]).double().mean())
