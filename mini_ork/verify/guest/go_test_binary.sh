# `go test -exec` starts each test binary through this script: bash go_test_binary.sh REPEAT BINARY ARGUMENTS...
# Every repetition is a fresh process, since many tests cannot run twice in one.
repeat=$1 worst=0
shift
while ((repeat-- > 0)); do
    printf '\nmini-ork: start of the test binary\n'
    "$@" || worst=$?
done
exit "$worst"
