"""SpeechBrain's run options. Each is honoured, harmless here by its nature, or refused with the cause.

`device`, `distributed_backend` and the three `debug` options are ordinary settings, in defaults.yaml.
"""

import os

from ..errors import InputError

# These are true by their presence, as in `--debug`.
FLAGS = (
    *("debug", "debug_persistently", "test_only", "noprogressbar", "tqdm_colored_bar", "profile_training"),
    *("data_parallel_backend", "distributed_launch", "find_unused_parameters"),
    *("jit", "compile", "compile_using_fullgraph", "compile_using_dynamic_shape_tracing"),
    *("auto_mix_prec", "bfloat16_mix_prec", "skip_nonfinite_grads", "remove_vector_weight_decay"),
)
# What these ask for is so already, or is only a colour.
HARMLESS = ("debug_persistently", "distributed_launch", "local_rank", "find_unused_parameters", "tqdm_colored_bar")
_CAUSES = {
    "a run always trains; `fgmm verify` and `fgmm identify` use a trained model": ("test_only",),
    "start several processes with torchrun instead": ("data_parallel_backend", "data_parallel_count"),
    "models are not compiled": (
        *("jit", "jit_module_keys", "compile", "compile_module_keys", "compile_mode"),
        *("compile_using_fullgraph", "compile_using_dynamic_shape_tracing"),
    ),
    "log-likelihoods need fp32": ("precision", "eval_precision", "auto_mix_prec", "bfloat16_mix_prec"),
    "EM has no gradients, and the networks' training is set by epochs, steps, batch_size and learning_rate": (
        *("max_grad_norm", "skip_nonfinite_grads", "nonfinite_patience", "grad_accumulation_factor"),
        *("optimizer_step_limit", "remove_vector_weight_decay"),
    ),
    "checkpoints follow iterations and epochs": ("ckpt_interval_minutes", "ckpt_interval_steps"),
    "there is no Brain loop to profile; use python -m cProfile": (
        "profile_training",
        "profile_warmup",
        "profile_steps",
    ),
    "the log is always OUTPUT/log.txt": ("log_config",),
}
REFUSED = {name: cause for cause, names in _CAUSES.items() for name in names}
RUN_OPTIONS = ("noprogressbar", *HARMLESS, *REFUSED)


def take_run_option(label: str, name: str, value: str) -> None:
    """Act on one of `RUN_OPTIONS`, or refuse it."""
    is_off = name in FLAGS and value.lower() in ("false", "no", "off", "0")
    if is_off or name in HARMLESS or (name.endswith("precision") and value == "fp32"):
        return
    if name in REFUSED:
        raise InputError(f"{label} is not supported: {REFUSED[name]}")
    os.environ["TQDM_DISABLE"] = "1"  # noprogressbar
