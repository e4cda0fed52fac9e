"""Each script is run by the real bash, with a `python` that only records its arguments, and is read by us."""

import os
import shutil
import subprocess

import pytest

from helpers import write
from preflight.launch.context import Context
from preflight.launch.follow import follow_command
from preflight.launch.words import command_line

SCRIPTS = {
    "quoting": r"""A='a  b'; python t.py $A "$A" '$A' \$A "x"'y'z "" a\ b "q\"r" "\n" $'c d' """,
    "continuations": 'python t.py --a 1 \\\n  --b=x\\\ny \\\n  `# why` \\\n  "c \\\n d" \\',
    "redirections": "python t.py --a 1 2>&1 >/dev/null --b 2 </dev/null | cat; python t.py &>/dev/null c",
    "defaults": r"""
        E=; S=s
        python t.py ${U:-1} ${E:-2} "${E-3}" ${S:-4} \
          ${S:+5} "${E:+6}" ${N:=7} $N ${U:-${V:-$((4*2))}}
    """,
    "edits": r"""
        P=a/b/c.tar.gz
        python t.py ${P##*/} ${P#*/} ${P%.*} ${P%%.*} \
          ${P//\//_} ${P/b/x} ${P:2:3} ${P: -2} ${#P} ${P^^}
    """,
    "arithmetic": r"""
        A=7
        B=$((A/2))
        ((A+=1))
        let C=A*2
        python t.py $B $A $C $((-7/2)) $((2**3**2)) $((A>1?3:4)) $[1+2] $((010+10#010))
    """,
    "arrays": """
        A=(--a 1 "b c"   # why
           --d)
        A+=(e); A[1]=2; E=()
        python t.py "${A[@]}" ${A[2]} "${A[*]}" ${#A[@]} "${A[-1]}" "${A[@]:1:2}" "${E[@]}" "${!A[@]}"
    """,
    "maps": r"""
        declare -A LR=([small]=1e-3 ["big one"]=1e-4)
        LR[x]=2
        K=small
        python t.py ${LR[$K]} "${LR[big one]}" ${LR[x]}
    """,
    "strings of flags": r"""
        A="--a 1
 --b 2"
        A+=" --c"
        A="$A 3"
        C="python t.py $A"
        $C
        eval "$C 'x y'"
        bash -c "$C \$1" _ z
    """,
    "exports": r"""
        SEEN=1
        python t.py
        export SEEN
        python t.py
        SEEN=2 python t.py
        python t.py
        unset SEEN
        python t.py
    """,
    "export forms": r"""
        set -a
        SEEN=1
        set +a
        python t.py
        export -n SEEN
        python t.py
        declare -x SEEN=2
        env -u SEEN python t.py
        env SEEN=3 python t.py
    """,
    "a prefix is not its own command's": "A=1; A=2 python t.py $A",
    "subshells": "A=1; (A=2; export SEEN=1); echo | A=3; python t.py $A; { A=4; }; python t.py $A",
    "child shells": "export SEEN=1; A=2; bash -c 'SEEN=3; python t.py ${A:-none}'; python t.py",
    "if": """
        M=b; N=3
        if [ $M = a ]; then X=1; elif [[ $M == b* && $N -gt 2 ]]; then X=2; else X=3; fi
        if [ -z "$M" -o ! "$N" -le 1 ]; then Y=1; fi
        [ $N -eq 3 ] && Z=1 || Z=2
        ! (( N % 2 )) || W=odd
        python t.py $X $Y $Z $W
    """,
    "case": "for M in 7b 13b x; do case $M in 7b|8b) L=1;; *b) L=2;; *) L=3;; esac; python t.py $L; done",
    "loops": """
        for a in {1..2} x{y,z}; do for b in $(seq 0 2 4); do
          [ $b = 2 ] && continue
          [ $a = xz ] && break
          python t.py $a $b
        done; done
        for ((i=0; i<2; i++)); do python t.py $i; done
        while [ $i -gt 0 ]; do i=$((i-1)); python t.py $i; done
        until true; do python t.py never; done
    """,
    "functions": """
        L=1
        train() { local L=${2:-5}; G=$1; [ $1 = b ] && return; python t.py $L "$@" $#; }
        function other { train c; }
        train a "x y"; train b; other; python t.py $L $G
    """,
    "arguments": """
        set -euo pipefail -- --lr 3 "a b" c
        while [[ $# -gt 1 ]]; do case "$1" in --lr) LR=$2; shift 2;; *) R="$1"; shift;; esac; done
        python t.py $LR "$R" "$@" "${2:-none}"
    """,
    "source": 'cd "$(dirname "$0")"; . ./lib/common.sh z; python t.py $A; show; cd lib; bash common.sh y',
    "own folder": 'D=$(cd "$(dirname "${BASH_SOURCE[0]}")/lib" && pwd); python t.py $D $PWD `pwd`',
    "here-documents": """
        A=1
        read -r -d '' FLAGS <<EOF
          --a $A \\
          --b "c"
        EOF
        B=$(cat <<'END'
        $A
        END
        )
        python t.py $FLAGS $B
        bash <<EOF
        python t.py $A '\\$A'
        EOF
    """,
    "exit": "python t.py 1; exec python t.py 2; python t.py 3",
    "wrappers": "nohup nice -n 1 timeout 50 env A=1 stdbuf -oL python t.py a 2>/dev/null",
    "accents": 'É=1 2>/dev/null; A="é ü"; python t.py $A "→" # é\npython t.py 2',
}


@pytest.mark.skipif(not shutil.which("timeout"), reason="needs bash 4 and GNU's tools")
@pytest.mark.parametrize("name", SCRIPTS)
def test_we_see_what_bash_starts(name):
    write("lib/common.sh", "A=from-$1\nshow() { python t.py shown; }\npython t.py $1")
    write("run.sh", SCRIPTS[name])
    record = os.path.abspath("record")
    os.chmod(
        write("bin/python", f'#!/bin/sh\n{{ printf "%s\\0" "${{SEEN-unset}}" "$@"; printf "\\1"; }} >> {record}'), 0o755
    )
    subprocess.run(["bash", "run.sh"], env={"PATH": f"{os.path.abspath('bin')}:{os.environ['PATH']}"}, timeout=60)
    with open(record, encoding="utf-8") as file:
        started = [line.split("\0")[:-1] for line in file.read().split("\1")[:-1]]

    trace, _ = follow_command(command_line(["bash", "run.sh"]), Context())
    launches = [launch for launch in trace.launches if launch.program.text == "t.py"]
    read = [
        [launch.context.environment().get("SEEN").value or "unset", "t.py", *(word.text for word in launch.arguments)]
        for launch in launches
    ]
    assert read == started
    assert not trace.notices
