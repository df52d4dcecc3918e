name: greedy
no_repeat: 0
