source ./_cltape
complete --do-complete $LINE | string match -- (string split ' ' -- $LINE)[-1]'*'
