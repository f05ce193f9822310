# The checks of an installed copy. .ci/run reads this file.

# use_installed PREFIX LIBDIR
use_installed() (
    unset LD_LIBRARY_PATH
    cd tests/install
    LOCKSTEP_PREFIX=$1 LOCKSTEP_LIBDIR=$2 LOCKSTEP_BUILD=$top-gcc PYTHONPATH=../program python3 -m unittest -v
)

# Installs as a user would, but through a staging folder, and then moves the prefix.
installed() {
    place=$(mktemp -d)
    trap 'rm -rf "$place"' EXIT
    make install BUILD="$top-gcc" DESTDIR="$place/stage" PREFIX="~/it's mine" >"$place/log"
    cp -a "$place/stage$HOME/it's mine" "$place/moved prefix"
    make uninstall BUILD="$top-gcc" DESTDIR="$place/stage" >"$place/log"
    if find "$place/stage$HOME" ! -type d -o -name '*lockstep*' | grep .; then false; fi
    use_installed "$place/moved prefix" "$(sed -n 's/^CMAKE_INSTALL_LIBDIR:PATH=//p' "$top-gcc/CMakeCache.txt")"
}

# Its objects come from the cache. Without root, or where a lockstep package is in use, it is only unpacked.
debian_package() {
    local package lib flags=-DLOCKSTEP_CUDA=OFF
    [ -z "$all" ] || flags=-DLOCKSTEP_CUDA=ON
    lib=lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
    rm -rf "$top/dist-deb"
    packaging/deb "$top-deb" "$top/dist-deb" $flags
    package=$(echo "$top"/dist-deb/*.deb)
    lintian --allow-root --fail-on error,warning "$package"
    dpkg-deb --field "$package" Depends | grep libjansson | grep -v mpi
    dpkg-deb --field "$package" Suggests | grep libopenmpi
    if [ "$(id -u)" != 0 ] || dpkg --status lockstep >/dev/null 2>&1; then
        dpkg-deb --extract "$package" "$top/dist-deb"
        "$top/dist-deb/usr/bin/lockstep" devices | grep 'mpi  *ready'
        exit 77
    fi
    trap 'dpkg --purge lockstep' EXIT
    dpkg --path-include='*' --install "$package" # a slim image would leave out the manual
    use_installed /usr "$lib"
    trap - EXIT
    dpkg --remove lockstep
    if dpkg-deb --fsys-tarfile "$package" | tar --list | grep lockstep | (cd / && xargs ls -d 2>/dev/null) | grep .; then false; fi
}

# In the package's folder, where only the paths change.
lib64() {
    place=$(mktemp -d)
    trap 'rm -rf "$place"' EXIT
    cmake -S . -B "$top-deb" --log-level=WARNING -DCMAKE_INSTALL_PREFIX="$place" -DCMAKE_INSTALL_LIBDIR=lib64
    cmake --build "$top-deb"
    cmake --install "$top-deb" >/dev/null
    use_installed "$place" lib64
}
