"""Prints what the innermost loops of the compiled matrix kernels are made of. It needs no GPU.

python bench/hot_loops.py TOOLKIT PROGRAM      TOOLKIT has bin/cuobjdump and bin/nvdisasm
"""

import os
import re
import subprocess
import sys

INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,5})\*/\s+\{?\s*(?:@!?U?P\d\s+)?([A-Z0-9_.]+)([^;\n]*)")
KERNEL = re.compile(r"(matmul|weight_gradient)_kernelI6tilingILi(\d+)ELi(\d+)ELi(\d+)E\w*?Lb([01])")
SLOW = re.compile(r"D(ADD|MUL|FMA)|(F2I|I2F|F2F).*64")


def loops(code: str) -> list[list[str]]:
    """Those with a multiply-add, the shortest first."""
    lines = [(int(address, 16), name, rest) for address, name, rest in INSTRUCTION.findall(code)]
    found = []
    for end, name, rest in lines:
        if name.startswith("BRA") and (target := re.search(r"0x[0-9a-f]+", rest)):
            found.append([name for address, name, _ in lines if int(target[0], 16) <= address <= end])
    return sorted((loop for loop in found if "FFMA" in loop), key=len)


def describe(kernel: re.Match[str], code: str) -> str:
    inner, *_, outer = loops(code)
    late = sum(name.startswith("LDG") for name in inner[inner.index("FFMA") :])
    narrow = sum(name.startswith("LDS") and "128" not in name for name in inner)
    cells = f"{inner.count('FFMA') / len(inner):.0%} of {len(inner)} | {narrow} | {late}"
    if kernel[1] == "matmul":
        return f"product, {kernel[2]}{'' if kernel[5] == '1' else ', unaligned'} | {cells} | - | -"
    epilogue = (len(outer) - len(inner)) / (int(kernel[3]) * int(kernel[4]))
    return f"weight gradient, {kernel[2]} | {cells} | {epilogue:.1f} | {sum(bool(SLOW.match(name)) for name in outer)}"


def main() -> None:
    toolkit, program = sys.argv[1:]
    command = [f"{toolkit}/bin/cuobjdump", "--dump-sass", "--dump-resource-usage", program]
    env = os.environ | {"PATH": f"{toolkit}/bin"}
    dump = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    print(
        "| sm | Registers | Kernel, tile | FFMA | Narrow shared loads | Late global loads | Epilogue a cell | 64-bit |"
    )
    print("|---" * 8 + "|")
    for architecture, text in re.findall(r"arch = sm_(\d+)(.*?)(?=arch = |\Z)", dump, re.DOTALL):
        registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", text))
        for name, code in re.findall(r"Function : (\S+)(.*?)(?=Function : |\Z)", text, re.DOTALL):
            if kernel := KERNEL.search(name):
                print(f"| {architecture} | {registers[name]} | {describe(kernel, code)} |")


if __name__ == "__main__":
    main()
