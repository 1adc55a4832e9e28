# zsh completes only in its line editor, so a second one runs on a terminal of its own. At its first
# prompt that one inserts all matches, writes them down and ends.
cat > .zshrc <<'END'
fpath=($PWD $fpath)
autoload -U compinit && compinit -u
all-matches() {
    _main_complete
    compstate[insert]=all compstate[list]=
}
zle -C all-matches complete-word all-matches
offer() {
    BUFFER=$LINE
    CURSOR=$#BUFFER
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
