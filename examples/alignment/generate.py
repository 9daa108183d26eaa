#!/usr/bin/env python3
"""Writes genome/reference.fa, genome/reads/SAMPLE.fa and samples.txt, the same for the same seed."""

import argparse
import random
from pathlib import Path

CONTIG = 1_000_000
READ = 100
BASES = bytes(b"ACGT"[byte % 4] for byte in range(256))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--megabytes", type=int, default=300, help="of reference (default: 300)")
parser.add_argument("--samples", type=int, default=50, help="how many (default: 50)")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

rng = random.Random(options.seed)
samples = {f"sample{number:02}": [] for number in range(1, options.samples + 1)}
wanted = [(name, rng.randrange(options.megabytes)) for name in samples for _ in range(20)]

Path("genome").mkdir(exist_ok=True)
with open("genome/reference.fa", "wb") as reference:
    for contig in range(options.megabytes):
        sequence = rng.randbytes(CONTIG).translate(BASES)
        reference.write(b">contig%d\n%s\n" % (contig, sequence))
        for name in (name for name, source in wanted if source == contig):
            start = rng.randrange(CONTIG - READ)
            read = bytearray(sequence[start : start + READ])
            # Sequencers make their errors towards the end of a read.
            read[rng.randrange(READ // 2, READ)] = rng.choice(b"ACGT")
            samples[name].append(b">contig%d:%d\n%s\n" % (contig, start + 1, read))

Path("genome/reads").mkdir(exist_ok=True)
for name, reads in samples.items():
    Path(f"genome/reads/{name}.fa").write_bytes(b"".join(reads))
Path("samples.txt").write_text("".join(f"{name}\n" for name in samples))
