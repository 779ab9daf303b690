#compdef gpuprof
# The words come from --help, so they cannot go stale.
local -a choices
if [[ $PREFIX == -* ]]; then
  choices=($($words[1] ${words[2,CURRENT-1][1]} --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\).*/\1/p' | tr , ' '))
elif ((CURRENT == 2)); then
  choices=(${(f)"$($words[1] --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z-]*\)\(, [a-z]*\)\?  */\1:/p')"})
else
  case $words[CURRENT-1] in
    -p | --pid) choices=($($words[1] ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }')) ;;
    captures) choices=(list fetch stop delete) ;;
    certs) choices=(init server client) ;;
    *) _files; return ;;
  esac
fi
_describe gpuprof choices
