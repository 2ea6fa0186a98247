# One module of a detector, whose rank is its band of rows. With modules.yaml running:
#   mpirun -n 4 framewire run config/module.yaml      or      srun -n 4 framewire run config/module.yaml
version: 1
pipeline:
  - type: generate
    shape: [1024, 4096]
    pattern: scene
    frames: 100
    seed: ${OMPI_COMM_WORLD_RANK:-${SLURM_PROCID:-0}}
    stream_name: modules
  - type: send
    connect: ${ADDRESS:-tcp://127.0.0.1:7471}
    band: ${OMPI_COMM_WORLD_RANK:-${SLURM_PROCID:-0}}
