# Cargo starts each test binary through this script: bash cargo_test_binary.sh REPORTS MODE REPEAT ADDED BINARY ARGUMENTS...
# MODE is "list" or "run". The last ADDED arguments are those that only libtest understands.
# It leaves in REPORTS the binary's functions, its tests, and the results of each repetition.
reports=$1 mode=$2 repeat=$3 added=$4 binary=$5 worst=0
shift 5

if [[ ${binary##*/} == rust_out* ]]; then
    # A doc test. Rustdoc sets this variable only without a runner, and merged doc tests need it to run apart.
    RUSTDOC_DOCTEST_BIN_PATH=$binary exec "$binary" "$@"
fi

report=$reports/${binary##*/}
if grep -q RUST_TEST_THREADS "$binary"; then
    # Rustc lists the binary's sources beside it, from the workspace's root. Each file is to give at least one line.
    read -r manifest <"$reports/workspace"
    sed -n 's/\\ / /g; s/\.rs:$/.rs/p' "$binary.d" | tr '\n' '\0' |
        (cd "${manifest%/*}" && xargs -0 grep -sHoE '\bfn +[[:alnum:]_#]+|\b(mod|use) ') | uniq >"$report.functions"
    if [[ $mode == list ]]; then
        exec "$binary" "$@" >"$report.all"
    fi
    "$binary" "$@" --list >"$report.selected"
    has_libtest=1
else
    : >"$report.harness"
    [[ $mode == list ]] && exit
    set -- "${@:1:$#-added}"
fi

for ((round = 0; round < repeat; round++)); do
    "$binary" "$@" ${has_libtest:+--logfile "$report.$round.log"} 2>&1 | tee "$report.$round.out" >&2
    code=${PIPESTATUS[0]}
    echo "$code" >"$report.$round.code"
    ((code)) && worst=$code
done
exit "$worst"
