name: top_p
top_p: 0.9
temperature: 1.0
no_repeat: 0
