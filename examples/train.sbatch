#!/bin/bash
# sbatch train.sbatch char-lstm --data papers.txt --out run
# Add what your cluster needs, such as --partition and --gpus-per-node. One task uses all the GPUs of its node.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --time=12:00:00
#SBATCH --signal=USR1@300 --requeue --open-mode=append

said=$(mktemp)
trap 'rm "$said"' EXIT
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" lockstep train "$@" 2>&1 | tee "$said"
status=${PIPESTATUS[0]}

# Go on after the warning signal or a crash, but not after bad input (2) or a NaN, which would only come again.
if ((status != 0 && status != 2 && ${SLURM_RESTART_COUNT:-0} < 20)) && ! grep -q 'NaN or infinite' "$said"; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
