#!/bin/sh
# Aligns one sample's reads with the reference: ripgrep finds the first 32 bases of each read, and
# Biopython aligns the whole read there. From this directory:
#
#     ./generate.py
#     smartgrid submit --wait --conda environment.yml --data genome/ --output '*.tsv' \
#         --each-line samples.txt -- ./align.sh '{{line}}'
set -eu
reads=genome/reads/$1.fa
reference=genome/reference.fa

sed '/^>/d' "$reads" | cut -c 1-32 >seeds.txt
rg --fixed-strings --only-matching --byte-offset --line-number --file seeds.txt "$reference" >hits.txt

python - "$reads" "$reference" >"$1.tsv" <<'END'
import sys

from Bio import Align, SeqIO

reads = {str(read.seq[:32]): read for read in SeqIO.parse(sys.argv[1], "fasta")}
aligner = Align.PairwiseAligner(scoring="blastn", mode="local")
print("read", "contig", "offset", "score", "mismatches", sep="\t")
with open("hits.txt") as hits, open(sys.argv[2], "rb") as reference:
    for hit in hits:
        line, offset, seed = hit.strip().split(":")
        read = reads[seed]
        reference.seek(int(offset))
        best = aligner.align(reference.read(len(read)).decode(), read.seq)[0]
        contig = f"contig{int(line) // 2 - 1}"
        print(read.id, contig, offset, int(best.score), best.counts().mismatches, sep="\t")
END
echo "$1: $(wc -l <hits.txt) of $(wc -l <seeds.txt) reads aligned"
