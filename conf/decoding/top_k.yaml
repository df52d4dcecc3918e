name: top_k
top_k: 40
temperature: 1.0
no_repeat: 0
