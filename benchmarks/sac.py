"""Our SAC beside Stable-Baselines3 and SBX: speed, and what each has learned after equal steps.

Needs the `peers` extra. Each job is a fresh process on one core, and the libraries take turns within a round.
`--hide-avx512` simulates a processor without AVX-512 for all of them. It needs Linux and a C compiler.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

LIBRARIES = ["proofshield", "stable_baselines3", "sbx"]
FIRST_SEED = 100


def job(library, env, width, batch, steps, seed):
    worker = Path(__file__).with_name("_sac_worker.py")
    command = [sys.executable, worker, library, env, *map(str, (width, batch, steps, seed))]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def matrix_multiply_limit(width, batch):
    """Steps a second if an update were only its 16 products of a hidden layer with a batch."""
    import torch

    from proofshield.learners.sac.products import Product, in_turn, samples

    weights = torch.randn(1, width, width + 1)
    multiply = in_turn([Product(weights, *(samples(weights, 1, rows, batch, 1) for rows in (width + 1, width)))])
    best = float("inf")
    for _ in range(20):
        start = time.process_time()
        for _ in range(16 * 4):
            multiply()
        best = min(best, (time.process_time() - start) / 4)
    return 1 / best


def compare(env, width, batch, steps, rounds, libraries=LIBRARIES):
    seeds = range(FIRST_SEED, FIRST_SEED + rounds)
    results = [{library: job(library, env, width, batch, steps, seed) for library in libraries} for seed in seeds]
    print(f"\n{env}, {width}x{width}, batch {batch}, {steps:,} steps, seeds {seeds[0]} to {seeds[-1]}")
    print(f"Matrix-multiply limit: {matrix_multiply_limit(width, batch):,.0f} steps/s\n")
    print("| Library | Steps/s | Our speed-up | Whole job, s | Our speed-up | Peak MB | Return, by seed | Mean |")
    print("| --- " * 8 + "|")
    for library in libraries:
        pairs = [(result[library], result["proofshield"]) for result in results]
        cells = [
            library,
            f"{median(it['steps_per_second'] for it, _ in pairs):,.0f}",
            f"{median(ours['steps_per_second'] / it['steps_per_second'] for it, ours in pairs):.2f}",
            f"{median(it['job_seconds'] for it, _ in pairs):.1f}",
            f"{median(it['job_seconds'] / ours['job_seconds'] for it, ours in pairs):.2f}",
            f"{max(it['megabytes'] for it, _ in pairs):.0f}",
            ", ".join(f"{it['return']:.0f}" for it, _ in pairs),
            f"{mean(it['return'] for it, _ in pairs):.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def hide_avx512(directory):
    """From the jobs, and from the matrix-multiply limit in this process."""
    library = Path(directory, "hide_avx512.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("_hide_avx512.c")], check=True)
    os.environ.update(LD_PRELOAD=str(library), ATEN_CPU_CAPABILITY="avx2")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--hide-avx512", action="store_true")
    options = parser.parse_args()
    if options.hide_avx512:
        with tempfile.TemporaryDirectory() as directory:
            hide_avx512(directory)
            for width, batch, steps in (64, 128, 3_000), (256, 256, 1_000):
                compare("Pendulum-v1", width, batch, steps, options.rounds, LIBRARIES[::2])
        return
    compare("Pendulum-v1", 64, 128, 10_000, options.rounds)
    compare("Pendulum-v1", 256, 256, 1_000, options.rounds)
    compare("InvertedPendulum-v5", 64, 128, 10_000, options.rounds, LIBRARIES[:2])


if __name__ == "__main__":
    main()
