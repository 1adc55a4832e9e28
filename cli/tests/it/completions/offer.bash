source ./_cltape
read -ra COMP_WORDS <<< "$LINE"
[[ $LINE != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_cltape cltape "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
# As readline does with this option.
if [[ ${#COMPREPLY[@]} = 0 && $(complete -p cltape) = *'-o default'* ]]; then
    compgen -f "${COMP_WORDS[-1]}"
fi
printf '%s\n' "${COMPREPLY[@]}"
