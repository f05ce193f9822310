"""Looks in compiled kernels for what would break the promise, or the speed of the hot ones. Exits 1 on a finding.

python inspect_kernels.py CUOBJDUMP FILE [ARCHITECTURE...]      FILE is a program or an object, with code for each
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

FORBIDDEN = {
    "approximate": r".*\.approx\b|div\.full",
    "flushing": r".*\.ftz\b",
    # Without a rounding of its own, ptxas or the driver may fuse it with its neighbour.
    "contractible": r"(add|sub|mul|mad)(?!.*\.r[nzmp]\b).*\.b?f\d",
    "tensor-core": r"(w|wg)?mma\.|tcgen\d",
    # Doubles are allowed: the exact sums add whole numbers.
    "float-atomic": r"(atom|red)\..*\.b?f(16|32)",
}
HOT = ["matmul_kernel", "weight_gradient_kernel", "lstm_forward", "lstm_backward", "attention", "norm_warp", "mix_cell"]
HOT += ["batch_norm_cell", "max_pool_cell"]
HOT += ["patch_gradient_kernel", "fold_tile_cell", "pack_filter_cell", "tally_filter_cell"]


def dump(cuobjdump: str, option: str, file: str) -> str:
    return subprocess.run([cuobjdump, option, file], check=True, stdout=subprocess.PIPE, text=True).stdout


def forbidden_instructions(ptx: str) -> Iterator[str]:
    instructions = Counter(re.findall(r"^[\s{]*(?:@!?%?\w+\s+)?([a-z]\w*\.[\w.:]+)", ptx, re.MULTILINE))
    if "fma.rn.f32" not in instructions:
        yield "missing: there is no PTX of a product"
    for kind, pattern in FORBIDDEN.items():
        for instruction, count in instructions.items():
            if re.match(pattern, instruction):
                yield f"{kind}: {count} of {instruction}"


def spills(usage: str, architectures: list[str]) -> Iterator[str]:
    """Spills and arrays that have left the registers both show as a stack."""
    seen = set()
    for architecture, text in re.findall(r"arch = sm_(\d+)(.*?)(?=arch = |\Z)", usage, re.DOTALL):
        for name, stack in re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\d+)", text):
            for kernel in (kernel for kernel in HOT if kernel in name):
                seen.add((architecture, kernel))
                if int(stack):
                    yield f"spill: {stack} bytes on sm_{architecture} in {name}"
    for architecture in architectures or {architecture for architecture, _ in seen} or ["any"]:
        for kernel in HOT:
            if (architecture, kernel) not in seen:
                yield f"missing: there is no {kernel} for sm_{architecture}"


def main() -> None:
    cuobjdump, file, *architectures = sys.argv[1:]
    findings = [
        *forbidden_instructions(dump(cuobjdump, "--dump-ptx", file)),
        *spills(dump(cuobjdump, "--dump-resource-usage", file), architectures),
    ]
    if findings:
        sys.exit("\n".join(findings))
    print(f"{file} has no forbidden instruction, and its hot kernels do not spill.")


if __name__ == "__main__":
    main()
