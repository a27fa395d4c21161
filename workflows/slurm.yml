# statreg spect BIDS OUT participant --plugin-settings slurm.yml
plugin: SLURM
plugin_args:
  sbatch_args: --time=30
  max_jobs: 200
