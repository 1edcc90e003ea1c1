# The command of a chaos run: bash chaos_job.sh TAG SEATS SECONDS BEHAVIOUR CODE...
#
# It keeps the ledger, whose order is that of the events. It also locks its run and its cards, and its children
# inherit the locks, so the kernel tells of an overlap even with a process that was killed without a word.
tag=$1 seats=$2 seconds=$3 behaviour=$4
shift 4
codes=("$@") # one for each attempt
code=${codes[GPUQ_ATTEMPT - 1]:-0}

note() { echo "$1 $GPUQ_RUN_ID $GPUQ_ATTEMPT $tag ${2:--}" >>ledger; }

is_taken() {
    exec {descriptor}>>"locks/$2"
    flock --nonblock --conflict-exit-code 75 "$1" "$descriptor"
    (($? == 75))
}

note user "$UID:$EUID"
note start "$CUDA_VISIBLE_DEVICES"
note setting "${CHANGE:-0}:$OMP_NUM_THREADS"
echo "attempt $GPUQ_ATTEMPT of run $GPUQ_RUN_ID" || note unlogged
is_taken --exclusive "run-$GPUQ_RUN_ID" && note doubled
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
    if ((seats == 1)); then
        is_taken --exclusive "gpu-$gpu" && note overbooked "$gpu"
    elif is_taken --shared "gpu-$gpu" || { is_taken --exclusive "gpu-$gpu-a" && is_taken --exclusive "gpu-$gpu-b"; }; then
        note overbooked "$gpu"
    fi
done

# Longer than any outage, so it ends by itself only if gpuq has failed to end it.
linger() { sleep 150 && note overslept; }

# As a careful training does: under another name first.
save() { printf '%65536s' whole >"saving-$$" && mv "saving-$$" "$1"; }

case $behaviour in
saver) save "model-$((GPUQ_RUN_ID % 3)).pt" && save "result-$GPUQ_RUN_ID-$GPUQ_ATTEMPT.pt" && note saved ;;
litter) # a daemon that ignores TERM, in a session of its own
    export -f linger note
    (trap '' TERM && tag=$tag setsid bash -c linger &)
    ;;
gated)
    # It counts, since SECONDS would follow the clock's steps.
    until [[ -e gates/$GPUQ_RUN_ID ]] || ((++looks > 1500)); do sleep 0.1; done
    [[ -e gates/$GPUQ_RUN_ID ]] || note overslept
    ;;
large) is_taken --exclusive memory && note overcommitted ;;
hog) printf -v ballast '%*s' 30000000 '' && linger ;;
hang) linger ;;
stubborn) trap '' TERM && linger ;;
esac
sleep "$seconds" && note slept "$seconds"
if [[ $behaviour == crash ]]; then
    note signal 9
    kill -KILL $$
fi
note exit "$code"
exit "$code"
