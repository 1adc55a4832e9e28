# zsh completes only in its line editor, so a second one runs on a terminal of its own. At its first
# prompt that one inserts all matches, writes them down and ends.
cat > .zshrc <<'END'
fpath=($PWD $fpath)
autoload -U compinit && compinit -uD
zle -C all-matches complete-word _generic
zstyle ':completion:all-matches::::' completer _all_matches _complete
zstyle ':completion:all-matches:*' insert true
offer() {
    BUFFER=$LINE CURSOR=$#LINE
    zle all-matches
    print -l -- ${=BUFFER#${LINE% *}} > offered
    exit
}
zle -N zle-line-init offer
END
zmodload zsh/zpty
zpty inner ZDOTDIR=. zsh -di
zpty -r inner > /dev/null
cat offered && rm offered
