# The words come from --help, so they cannot go stale.
function __gpuprof_commands
    gpuprof --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z-]*\)\(, [a-z]*\)\?  */\1\t/p'
end

function __gpuprof_flags
    gpuprof (commandline -opc)[2] --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\).*/\1/p' | string split ,
end

complete -c gpuprof -n __fish_use_subcommand -f -a '(__gpuprof_commands)'
complete -c gpuprof -n 'string match -q -- "-*" (commandline -ct)' -f -a '(__gpuprof_flags)'
complete -c gpuprof -n '__fish_prev_arg_in -p --pid' -f -a '(gpuprof ps 2>/dev/null | string match -rg "^ *(\d+) ")'
complete -c gpuprof -n '__fish_prev_arg_in captures' -f -a 'list fetch stop delete'
complete -c gpuprof -n '__fish_prev_arg_in certs' -f -a 'init server client'
