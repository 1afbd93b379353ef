"""Kaldi's command-line tools, given binary archives and a job for each core."""

import os
import re
import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np

AVAILABLE = shutil.which("gmm-global-acc-stats") is not None
CORES = os.cpu_count()


def run(*command):
    single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, env=single).stdout


def run_all(commands):
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda command: run(*command), commands))


def write_frames(path, frames):
    with path.open("wb") as file:
        for number, part in enumerate(np.array_split(frames, max(1, len(frames) // 1000))):
            file.write(
                f"u{number} ".encode()
                + b"\0BFM "
                + struct.pack("<bibi", 4, len(part), 4, part.shape[1])
                + part.tobytes()
            )
    return f"ark:{path}"


def write_model(path, weights, means, variances):
    fields = {"WEIGHTS": weights, "MEANS_INVVARS": means / variances, "INV_VARS": 1 / variances}
    body = (
        f"<{name}> [ " + "\n".join(" ".join(map(str, row)) for row in np.atleast_2d(v)) + " ]\n"
        for name, v in fields.items()
    )
    path.write_text(f"<DiagGMM>\n{''.join(body)}</DiagGMM>\n")
    run("gmm-global-copy", path, path)
    return path


def read_model(path):
    fields = dict(re.findall(r"<(\w+)>\s*\[([^\]]*)\]", run("gmm-global-copy", "--binary=false", path, "-")))
    weights, scaled, precisions = (
        np.array(fields[name].split(), float) for name in ("WEIGHTS", "MEANS_INVVARS", "INV_VARS")
    )
    return weights, (scaled / precisions).reshape(len(weights), -1), 1 / precisions.reshape(len(weights), -1)


def write_jobs(folder, frames):
    """An archive for each core."""
    jobs = [folder / f"job{number}" for number in range(CORES)]
    for job, part in zip(jobs, np.array_split(frames, CORES), strict=True):
        write_frames(job, part)
    return jobs


def write_shortlists(model, jobs, length):
    run_all([("gmm-gselect", f"--n={length}", model, f"ark:{job}", f"ark:{job}.shortlists") for job in jobs])


def em_step(model, jobs, updated, uses_shortlists=False, update_options=()):
    def accumulate(job):
        options = [f"--gselect=ark:{job}.shortlists"] if uses_shortlists else []
        return "gmm-global-acc-stats", *options, model, f"ark:{job}", f"{job}.sums"

    run_all(map(accumulate, jobs))
    run("gmm-global-sum-accs", f"{model}.sums", *(f"{job}.sums" for job in jobs))
    run("gmm-global-est", *update_options, model, f"{model}.sums", updated)


def mean_log_likelihoods(models, archive):
    outputs = run_all([("gmm-global-get-frame-likes", "--average=true", model, archive, "ark,t:-") for model in models])
    return [np.array(output.split()[1::2], float).mean() for output in outputs]


def mean_log_likelihood(model, archive):
    return mean_log_likelihoods([model], archive)[0]
