"""Prints the seconds that a workload of time_pytorch.py takes for a step on the first visible GPU.

python pytorch_step.py PEERS WORKLOAD float32|tf32      PEERS is the folder of time_pytorch.py
"""

import importlib
import json
import runpy
import sys
from contextlib import redirect_stdout
from io import StringIO


def main() -> None:
    peers, workload, precision = sys.argv[1:]
    torch = importlib.import_module("torch")
    # Unlike cuBLAS, cuDNN uses TF32 unless told otherwise, and it runs the LSTM.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    sys.path.insert(0, peers)
    sys.argv[1:] = [workload, "--device", "cuda", "--warmup", "5", "--steps", "40"]
    with redirect_stdout(StringIO()) as output:
        runpy.run_path(f"{peers}/time_pytorch.py", run_name="__main__")
    figures = json.loads(output.getvalue().splitlines()[-1])
    print(figures["batch"] / figures["samples_per_second"])  # its step_seconds has too few digits for a GPU


if __name__ == "__main__":
    main()
