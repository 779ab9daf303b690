# shellcheck shell=bash
# The words come from --help, so they cannot go stale. Where there are none, bash offers files.
_gpuprof() {
  local word=${COMP_WORDS[COMP_CWORD]} words=
  if [[ $word == -* ]]; then
    words=$("$1" "${COMP_WORDS[@]:1:COMP_CWORD>1}" --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\).*/\1/p' | tr , ' ')
  elif ((COMP_CWORD == 1)); then
    words=$("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z-]*\).*/\1/p')
  elif [[ $3 == -p || $3 == --pid ]]; then
    words=$("$1" ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }')
  elif [[ $3 == captures ]]; then
    words='list fetch stop delete'
  elif [[ $3 == certs ]]; then
    words='init server client'
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _gpuprof gpuprof
