#!/usr/bin/env bash
# One subject a task, all into one output folder, with no process left waiting on the login node:
#
#   sbatch --array=0-99 spect_array.sbatch BIDS_DIR OUTPUT_DIR [OPTION...]
#
# The array runs from 0 to one less than the number of subjects. Afterwards: statreg spect BIDS_DIR OUTPUT_DIR group
#SBATCH --job-name=statreg
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=15
set -euo pipefail

bids=$1
output=$2
shift 2
subjects=("$bids"/sub-*/)
subject=$(basename "${subjects[$SLURM_ARRAY_TASK_ID]}")
statreg spect "$bids" "$output" participant --participant-label="$subject" --nprocs "$SLURM_CPUS_PER_TASK" "$@"
