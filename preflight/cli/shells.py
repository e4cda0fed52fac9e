"""Completion in bash, zsh and fish. click's own loses the flag of `--flag=value`, and in fish what follows a comma."""

from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)

_ZSH = """\
#compdef %(prog_name)s

%(complete_func)s() {
    local -a answer names described
    local kind name about
    answer=("${(@f)$(env COMP_WORDS="${words[*]}" COMP_CWORD=$((CURRENT-1)) \
%(complete_var)s=zsh_complete %(prog_name)s)}")
    for kind name about in $answer; do
        if [[ $kind == file ]]; then
            [[ $PREFIX == -*=* ]] && compset -P 1 '*='
            _path_files -f
        elif [[ $about == _ ]]; then
            names+=("$name")
        else
            described+=("$name:$about")
        fi
    done
    (( $#described )) && _describe -V unsorted described -U
    (( $#names )) && compadd -U -V unsorted -a names
    (( compstate[nmatches] ))
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    %(complete_func)s "$@"
else
    compdef %(complete_func)s %(prog_name)s
fi
"""

_FISH = """\
function %(complete_func)s
    set -l typed (commandline -ct)
    set -l flag (string match -r -- '^-[^=]*=' "$typed")
    for line in (env %(complete_var)s=fish_complete COMP_WORDS=(commandline -cp) COMP_CWORD="$typed" %(prog_name)s)
        set -l parts (string split -m 1 -- , $line)
        if test "$parts[1]" = file
            printf '%%s\\n' "$flag"(__fish_complete_path "$parts[2]")
        else if test "$parts[1]" = plain
            printf '%%s\\n' $parts[2]
        end
    end
end

complete --no-files --command %(prog_name)s --arguments "(%(complete_func)s)"
"""


class _Shell(ShellComplete):
    replaces_flag = True  # whether an offer takes the place of all of `--flag=value`

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        name, equals, value = incomplete.partition("=") if incomplete.startswith("-") else ("", "", "")
        if "--" in args:  # the flags that follow are the trainer's, or there are none
            return [CompletionItem(value if equals else incomplete, type="file")]
        items = super().get_completions(args, incomplete)
        flag = name + equals if equals and self.replaces_flag else ""
        return [CompletionItem(flag + item.value, help=item.help) if item.type == "plain" else item for item in items]


class _Bash(_Shell, BashComplete):
    replaces_flag = False

    def get_completion_args(self) -> tuple[list[str], str]:
        """bash makes three words of `a=b`."""
        args, incomplete = super().get_completion_args()
        words: list[str] = []
        for earlier, word in zip(["", *args], [*args, incomplete], strict=True):
            if words and "=" in (earlier, word):
                words[-1] += word
            else:
                words.append(word)
        return words[:-1], words[-1]


class _Zsh(_Shell, ZshComplete):
    source_template = _ZSH


class _Fish(_Shell, FishComplete):
    source_template = _FISH


def register() -> None:
    for shell in (_Bash, _Zsh, _Fish):
        add_completion_class(shell)
