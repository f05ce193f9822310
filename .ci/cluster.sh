# Several hosts, and Slurm, in network namespaces. .ci/run reads this file.

# cluster MODULE    Skipped where namespaces cannot be made, as without root.
cluster() {
    cd tests/cluster
    python3 -c 'import network, sys; sys.exit(not network.can_make_hosts())' || exit 77
    LOCKSTEP_BUILD=$top-gcc PYTHONPATH=../program python3 -m unittest -v "$1"
}

traffic_of_256_workers() {
    cd tests/program
    LOCKSTEP_BUILD=$top-gcc LOCKSTEP_MOST_WORKERS=256 python3 -m unittest -v test_traffic
}
