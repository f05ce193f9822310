# The checks of the Python package. .ci/run reads this file.

# both_doors SOURCE    Installs into a new environment outside the checkout, and goes there. Sets `package`.
both_doors() {
    local peers example=$PWD/examples/pytorch/lstm.py
    peers=$(scripts/python-environment)
    place=$(mktemp -d)
    trap 'rm -rf "$place"' EXIT
    cd "$place"
    unset LOCKSTEP_BUILD PYTHONPATH LD_LIBRARY_PATH
    "$peers/bin/python" -m venv --without-pip env
    "$peers/bin/pip" --python env/bin/python install -q "$1"
    package=$(echo "$place"/env/lib/python3.??/site-packages/lockstep)
    [ -e "$package/py.typed" ]

    env/bin/lockstep train char-lstm --data "$example" --out program --preset tiny --steps 5 --device cpu --quiet
    env/bin/python - "$example" <<'END'
import importlib.util, sys, lockstep
assert not importlib.util.find_spec("torch")
lockstep.train("char-lstm", sys.argv[1], out="python", preset="tiny", steps=5, device="cpu", quiet=True)
print(lockstep.evaluate("python")["metrics"]["valid_loss"], lockstep.predict("python", prompt="im", max_length=9))
END
    env/bin/lockstep diff program python

    # PyTorch is lent, since a copy would take minutes.
    "$peers/bin/python" -c 'import sys; print(*(p for p in sys.path if "site-packages" in p), sep="\n")' \
        >"$package/../peers.pth"
    CUDA_VISIBLE_DEVICES='' env/bin/python "$example" --out=torch --epochs=1
    [ -s torch/model.safetensors ]
}

# It is built in the folder of cuda_12, where the kernels are already compiled.
wheel() {
    local toolkit folder=$top-cuda12 module
    toolkit=$(scripts/environment cuda12)
    scripts/packages install wheel
    rm -rf "$top/dist"
    CUDACXX=$toolkit/bin/nvcc CUDAHOSTCXX=g++ GPU_ARCHITECTURES=60,70 CMAKE_ARGS=-DLOCKSTEP_MPI=ON \
        scripts/wheel "$folder" "$top/dist"
    both_doors "$(echo "$top"/dist/*manylinux*.whl)"
    env/bin/lockstep devices | grep 'mpi  *ready'
    # Apart from MPI and curl, the host gives only what manylinux lets a wheel count on.
    for module in "$folder"/liblockstep*.so; do
        ldd "$(find "$package/lib" -name "${module##*/}")" >libraries
        grep -q -E 'lib(mpi|curl)' libraries ||
            if grep -v -E "$place|vdso|ld-linux|lib(c|m|z|expat|atomic|stdc\+\+|gcc_s)\.so" libraries; then false; fi
    done
    cd "$top/.."
    inspect "$package/lib/liblockstep.so" 60 70
}

git_url() {
    SKBUILD_BUILD_DIR=build CCACHE_BASEDIR=${TMPDIR:-/tmp} CMAKE_ARGS=-DLOCKSTEP_CUDA=OFF both_doors "git+file://$PWD"
}
