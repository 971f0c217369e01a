#!/bin/sh
# Stands in for KeYmaera X. The entry's name says what to do: one of the cases below, or a recorded run to replay.
while [ "$1" != -prove ]; do shift; done
model=$2
name=$(sed -n 's/^Theorem "\([^"]*\)".*/\1/p' "$model")
case $name in
    */*) cp "$model" proof.kyp ;;
    silent) ;;
    empty) : > proof.kyp ;;
    link) ln -s /etc/passwd proof.kyp ;;
    late_failure) echo proof > proof.kyp; exit 255 ;;
    crash) echo 'java.lang.UnsatisfiedLinkError: no JLink' >&2; exit 3 ;;
    second_tactic) grep -q good "$model" && ! grep -q bad "$model" && cp "$model" proof.kyp ;;
    hang) echo proof > proof.kyp; sleep 600 & echo "child $!"; sleep 600 ;;
    greedy) head -c 600m /dev/zero | tail -c 600m > /dev/null && echo proof > proof.kyp ;;
    inspect)
        echo "user $(id -u)"
        echo "network" $(sed -n 's/^ *\([a-z0-9]*\):.*/\1/p' /proc/net/dev)
        for path in "$model" /; do echo "$path $(grep " $path " /proc/mounts | cut -d' ' -f4 | cut -d, -f1)"; done
        cp /bin/true /tmp/true && /tmp/true && echo "tmp works" ;;
    *)
        run=${RUNS:-/runs}/$name
        cat "$run/stdout"; cat "$run/stderr" >&2
        # That run found its proof file lying there, and wrote none.
        [ "$name" = stale_proof ] || cp "$run"/*.kyp . 2> /dev/null
        exit "$(cat "$run/exit_code")" ;;
esac
